#include "lang/ptx.hpp"

#include "core/fail.hpp"

namespace kiln::lang {

void ptx(const std::string& text, std::span<const Variable> changed, const std::vector<Value>& read,
         int first, int last) {
  Builder& builder = Builder::current();
  const int capability = target().language == ir::Language::cuda ? target().compute_capability : 0;
  if (capability < first || capability > last) {
    fail<DeviceError>("kernel {}: `{:.40}` needs CUDA on sm_{}{}", builder.kernel().name, text,
                      first, first == last ? "" : " or later");
  }
  std::vector<ir::Id> operands;
  for (const Variable& variable : changed) operands.push_back(variable.id());
  for (const Value& value : read) operands.push_back(value.id());
  builder.kernel().ptx.push_back(text);
  builder.add({ir::Op::ptx, DType::boolean, std::move(operands), builder.kernel().ptx.size() - 1});
}

std::string ptx_list(int first, int count) {
  std::string text = "{";
  for (int i = 0; i < count; ++i) text += fmt::format("{}%{}", i > 0 ? ", " : "", first + i);
  return text + "}";
}

Value address_of(const Array& array, const Value& index) {
  Builder& builder = Builder::current();
  const DType type = builder.kernel()[array.id()].op == ir::Op::shared ? DType::u32 : DType::u64;
  return Value::of(builder.add({ir::Op::address, type, {array.id()}})) +
         cast(index, type) * size_of(array.type());
}

void subgroup_barrier() { ptx("bar.warp.sync -1;", {}, {}); }

void copy_async(const Value& to, const Value& from, const Value& bytes) {
  ptx("cp.async.cg.shared.global [%0], [%1], 16, %2;", {}, {to, from, cast(bytes, DType::u32)});
}

void commit_copies() { ptx("cp.async.commit_group;", {}, {}); }
void wait_for_copies(int pending) { ptx(fmt::format("cp.async.wait_group {};", pending), {}, {}); }

std::vector<Value> load_fragments(const Value& row_address, bool transposed) {
  const Value zero = constant(DType::u32, 0);
  const std::vector<Variable> parts{Variable(zero), Variable(zero), Variable(zero), Variable(zero)};
  ptx(fmt::format("ldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {}, [%4];",
                  transposed ? ".trans" : "", ptx_list(0, 4)),
      parts, {row_address});
  return {parts[0].get(), parts[1].get(), parts[2].get(), parts[3].get()};
}

void multiply_fragments(std::span<const Variable> sums, std::span<const Value> a,
                        std::span<const Value> b, DType type) {
  ptx(fmt::format("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {1}, {2}, {3}, {1};", type,
                  ptx_list(0, 4), ptx_list(4, 4), ptx_list(8, 2)),
      sums, {a[0], a[1], a[2], a[3], b[0], b[1]});
}

}  // namespace kiln::lang
