#include "lang/builder.hpp"

#include <algorithm>

#include "core/bits.hpp"
#include "core/fail.hpp"
#include "ir/passes/passes.hpp"

namespace kiln::lang {
namespace {
thread_local Builder* active_builder = nullptr;
}

Builder::Builder(std::string name, const ir::Target& target, int block_threads)
    : kernel_{std::move(name), block_threads}, target_(target), outer_(active_builder) {
  if (block_threads < 1 || block_threads > target.max_block_threads) {
    fail("kernel {}: a block of {} threads; the device allows 1 to {}", kernel_.name, block_threads,
         target.max_block_threads);
  }
  active_builder = this;
}

Builder::~Builder() { active_builder = outer_; }

Builder& Builder::current() {
  expect(active_builder != nullptr, "a device value is used outside a kernel");
  return *active_builder;
}

ir::Id Builder::add(ir::Instruction instruction) {
  if (instruction.type == DType::f64 && !target_.has_f64) {
    fail<DeviceError>("this device has no f64 (cl_khr_fp64); use f32, or another device");
  }
  const bool is_leaf = ir::is_leaf(instruction.op);
  const ir::Id id = kernel_.add(std::move(instruction));
  if (!is_leaf) region_.push_back(id);
  return id;
}

ir::Region Builder::collect(const std::function<void()>& body) {
  ir::Region outer = std::exchange(region_, {});
  shared_scope(body);
  return std::exchange(region_, std::move(outer));
}

void Builder::shared_scope(const std::function<void()>& body) {
  const int outside = shared_in_use_;
  body();
  shared_in_use_ = outside;
}

int Builder::allocate_shared(int bytes, int alignment) {
  const int offset = round_up(shared_in_use_, alignment);
  shared_in_use_ = offset + bytes;
  if (shared_in_use_ > target_.shared_memory_bytes) {
    fail("kernel {}: needs {} bytes of shared memory; the device has {}", kernel_.name,
         shared_in_use_, target_.shared_memory_bytes);
  }
  kernel_.shared_bytes = std::max(kernel_.shared_bytes, shared_in_use_);
  return offset;
}

ir::Kernel trace(std::string name, const ir::Target& target, int block_threads,
                 const std::function<void()>& body) {
  Builder builder(std::move(name), target, block_threads);
  builder.kernel().body = builder.collect(body);
  return ir::optimize(builder.kernel(), target);
}

}  // namespace kiln::lang
