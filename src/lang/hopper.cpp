#include "lang/hopper.hpp"

#include "core/fail.hpp"

namespace kiln::lang {
namespace {

void hopper(const std::string& text, const std::vector<Value>& read = {},
            std::span<const Variable> changed = {}) {
  ptx(text, changed, read, 90, 90);
}

Value word(const Value& value) { return cast(value, DType::u32); }

/// The PTX ISA's matrix descriptor for the 128-byte swizzle, with lengths in units of 16 bytes.
Value descriptor(const BoxedFactor& factor) {
  constexpr std::uint64_t row = 128 / 16;
  constexpr std::uint64_t to_next_box = ir::TensorMap::box * row;
  constexpr std::uint64_t to_next_eight_rows = 8 * row;
  const std::uint64_t start =
      factor.runs_along_depth ? factor.first_depth / 8 : factor.first_depth * row;
  const Value low = ((factor.address & 0x3FFFF) >> 4) +
                    (start | (factor.runs_along_depth ? 1 : to_next_box) << 16);
  return cast(low, DType::u64) | (to_next_eight_rows << 32 | std::uint64_t{1} << 62);
}

}  // namespace

void use_clusters(int blocks) { Builder::current().kernel().cluster_blocks = blocks; }

void cluster_barrier() {
  hopper("fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait;");
}

void set_warpgroup_registers(int count, bool is_more) {
  // The instruction is ignored unless the count at entry is fixed.
  Builder::current().kernel().resident_blocks = 1;
  hopper(fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", is_more ? "inc" : "dec", count));
}

void AsyncBarrier::initialize(int arrivals) const {
  hopper("mbarrier.init.shared::cta.b64 [%0], %1;", {address_, word(arrivals)});
}

void AsyncBarrier::arrive_expecting(int bytes) const {
  hopper("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;", {address_, word(bytes)});
}

void AsyncBarrier::arrive_in(const Value& block) const {
  hopper(
      "{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; "
      "mbarrier.arrive.shared::cluster.b64 _, [there]; }",
      {address_, word(block)});
}

void AsyncBarrier::wait(const Value& phase) const {
  hopper(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done "
      "bra again; }",
      {address_, word(phase)});
}

TensorMap::TensorMap(const Array& buffer, const Value& row_length, const Value& rows,
                     const Value& pitch, const Value& steps) {
  ir::Kernel& kernel = Builder::current().kernel();
  const auto position = [&](ir::Id id, ir::Op op) {
    expect(kernel[id].op == op, "kernel {}: a tensor map is made of parameters", kernel.name);
    return static_cast<int>(kernel[id].immediate);
  };
  const auto size = [&](const Value& value) { return position(value.id(), ir::Op::parameter); };
  kernel.tensor_maps.push_back({position(buffer.id(), ir::Op::buffer), size(row_length), size(rows),
                                size(pitch), size(steps)});
  address_ = Value::of(
      Builder::current().add({ir::Op::tensor_map, DType::u64, {}, kernel.tensor_maps.size() - 1}));
}

void TensorMap::copy_box(const Value& to, const Value& column, const Value& row, const Value& step,
                         const Value& barrier, bool to_all) const {
  const int every_block = (1 << Builder::current().kernel().cluster_blocks) - 1;
  hopper(fmt::format("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes{}"
                     " [%0], [%1, {{%2, %3, %4}}], [%5]{};",
                     to_all ? ".multicast::cluster" : "",
                     to_all ? fmt::format(", {}", every_block) : ""),
         {to, address_, word(column), word(row), word(step), barrier});
}

void start_warpgroup_product(std::span<const Variable> sums, const BoxedFactor& a,
                             const BoxedFactor& b, DType type, bool accumulates) {
  const int count = static_cast<int>(sums.size());
  hopper(fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, %{3}, %{4}, {5:d}, "
                     "1, 1, {6:d}, {7:d};",
                     2 * count, type, ptx_list(0, count), count, count + 1, accumulates,
                     !a.runs_along_depth, !b.runs_along_depth),
         {descriptor(a), descriptor(b)}, sums);
}

void fence_warpgroup_sums() { hopper("wgmma.fence.sync.aligned;"); }
void commit_warpgroup_products() { hopper("wgmma.commit_group.sync.aligned;"); }

void wait_for_warpgroup_products(int pending, std::span<const Variable> sums) {
  hopper(fmt::format("wgmma.wait_group.sync.aligned {};", pending), {}, sums);
}

}  // namespace kiln::lang
