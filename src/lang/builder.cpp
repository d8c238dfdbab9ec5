#include "lang/builder.hpp"

#include <algorithm>
#include <atomic>

#include "core/bits.hpp"
#include "core/fail.hpp"
#include "ir/passes/passes.hpp"

namespace kiln::lang {
namespace {
thread_local Builder* active_builder = nullptr;
std::atomic<std::uint32_t> builders = 0;
}  // namespace

std::string text_of(const Location& where) {
  return fmt::format("{}:{}", where.file_name(), where.line());
}

Builder::Builder(std::string name, const ir::Target& target, int block_threads)
    : kernel_{std::move(name), block_threads},
      target_(target),
      outer_(active_builder),
      serial_(++builders) {
  if (block_threads < 1 || block_threads > target.max_block_threads) {
    fail("kernel {}: a block of {} threads; the device allows 1 to {}", kernel_.name, block_threads,
         target.max_block_threads);
  }
  active_builder = this;
}

Builder::~Builder() { active_builder = outer_; }

Builder& Builder::current() {
  if (active_builder == nullptr) fail("the kernel language is used outside a Kernel's function");
  return *active_builder;
}

std::string Builder::context() const {
  return where.line() == 0 ? "kernel " + kernel_.name
                           : fmt::format("kernel {} ({})", kernel_.name, text_of(where));
}

void Builder::require_visible(ir::Id id) const {
  const Nesting& region = regions_[region_of_[id]];
  if (region.is_open || !kernel_.is_users) return;
  fail("{}: a value from inside the branch or loop at {} is used after it; carry it out in a Var",
       context(), text_of(region.opened_at));
}

ir::Id Builder::add(ir::Instruction instruction) {
  if (instruction.type == DType::f64 && !target_.has_f64) {
    fail<DeviceError>("this device has no f64 (cl_khr_fp64); use f32, or another device");
  }
  for (const ir::Id operand : instruction.operands) require_visible(operand);
  const bool is_leaf = ir::is_leaf(instruction.op);
  const ir::Id id = kernel_.add(std::move(instruction));
  region_of_.push_back(is_leaf ? 0 : open_.back());
  if (!is_leaf) regions_[open_.back()].instructions.push_back(id);
  return id;
}

void Builder::append(const ir::Region& region) {
  std::ranges::copy(region, std::back_inserter(regions_[open_.back()].instructions));
}

void Builder::open_region() {
  open_.push_back(static_cast<int>(regions_.size()));
  regions_.push_back({{}, where});
}

ir::Region Builder::close_region() {
  Nesting& region = regions_[open_.back()];
  open_.pop_back();
  region.is_open = false;
  return std::move(region.instructions);
}

void Builder::confine(ir::Id id) { region_of_[id] = open_.back(); }

ir::Region Builder::collect(const std::function<void()>& body) {
  open_region();
  shared_scope(body);
  return close_region();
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
