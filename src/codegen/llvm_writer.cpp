#include "codegen/llvm_writer.hpp"

#include <algorithm>

#include "core/bits.hpp"

namespace kiln::codegen {
namespace {

bool is_real(DType type) { return type == DType::f32 || type == DType::f64; }
int bit_count(DType type) { return type == DType::boolean ? 1 : 8 * size_of(type); }

}  // namespace

std::string Reg::type() const {
  std::string scalar = fmt::format("i{}", bit_count(element));
  if (is_real(element)) scalar = element == DType::f32 ? "float" : "double";
  return count == 1 ? scalar : fmt::format("<{} x {}>", count, scalar);
}

std::string Reg::suffix() const {
  return fmt::format("{}{}{}", count == 1 ? "" : fmt::format("v{}", count),
                     is_real(element) ? 'f' : 'i', bit_count(element));
}

std::string LlvmWriter::stack_slot(std::string_view type) {
  std::string slot = fresh("%slot");
  stack_slots_ += fmt::format("  {} = alloca {}, align 64\n", slot, type);
  return slot;
}

std::string LlvmWriter::constant_table(std::string_view bytes) {
  std::string name = fresh("@table");
  std::string text;
  for (const char byte : bytes) text += fmt::format("\\{:02X}", static_cast<unsigned char>(byte));
  declarations_.insert(
      fmt::format("{} = private constant [{} x i8] c\"{}\", align 64\n", name, bytes.size(), text));
  return name;
}

std::string LlvmWriter::call(const std::string& result_type, const std::string& function,
                             const std::vector<std::pair<std::string, std::string>>& arguments,
                             bool is_pure) {
  std::string types;
  std::string values;
  for (const auto& [type, value] : arguments) {
    const char* separator = types.empty() ? "" : ", ";
    types += separator + type;
    values += fmt::format("{}{} {}", separator, type, value);
  }
  declarations_.insert(fmt::format("declare {} @{}({}) nounwind{}\n", result_type, function, types,
                                   is_pure ? " willreturn memory(none)" : ""));
  if (result_type != "void") return assign("call {} @{}({})", result_type, function, values);
  statement("call void @{}({})", function, values);
  return "";
}

void LlvmWriter::if_else(const Reg& condition, const std::function<void()>& then,
                         const std::function<void()>& otherwise) {
  const std::string name = fresh("if");
  statement("br {0}, label %{1}.then, label %{1}.else", condition.typed(), name);
  label(name + ".then");
  then();
  statement("br label %{}.end", name);
  label(name + ".else");
  if (otherwise) otherwise();
  statement("br label %{}.end", name);
  label(name + ".end");
}

void LlvmWriter::if_rarely(const Reg& condition, const std::function<void()>& then) {
  const std::string name = fresh("if");
  statement("br {0}, label %{1}.then, label %{1}.end, !prof !1", condition.typed(), name);
  label(name + ".then");
  then();
  statement("br label %{}.end", name);
  label(name + ".end");
}

void LlvmWriter::while_loop(const std::function<Reg()>& condition,
                            const std::function<void()>& body, bool unrolls) {
  const std::string name = fresh("loop");
  statement("br label %{}.test", name);
  label(name + ".test");
  statement("br {0}, label %{1}.body, label %{1}.end", condition().typed(), name);
  label(name + ".body");
  body();
  const int hint = unrolls ? next_metadata_++ : 0;
  if (unrolls) declarations_.insert(fmt::format("!{0} = distinct !{{!{0}, !2}}\n", hint));
  statement("br label %{}.test{}", name, unrolls ? fmt::format(", !llvm.loop !{}", hint) : "");
  label(name + ".end");
}

void LlvmWriter::count_loop(const Reg& first, const Reg& last,
                            const std::function<void(const Reg&)>& body, bool unrolls) {
  const std::string slot = stack_slot(first.type());
  statement("store {}, ptr {}", first.typed(), slot);
  Reg index = first;
  while_loop(
      [&] {
        index.name = assign("load {}, ptr {}", index.type(), slot);
        return compare("icmp slt", index, last);
      },
      [&] {
        body(index);
        statement("store {}, ptr {}", binary("add", index, constant(index.element, 1)).typed(),
                  slot);
      },
      unrolls);
}

Reg LlvmWriter::load(const std::string& address, Reg form) {
  form.name = assign("load {}, ptr {}, align 1", form.type(), address);
  return form;
}

void LlvmWriter::store(const std::string& address, const Reg& value) {
  statement("store {}, ptr {}, align 1", value.typed(), address);
}

Reg LlvmWriter::constant(DType type, std::uint64_t bits) {
  if (type == DType::boolean) return {bits != 0 ? "true" : "false", type};
  const Reg integer{std::to_string(extend_bits(bits, integer_type(size_of(type), true))),
                    bits_type(type)};
  if (!is_real(type)) return {integer.name, type};
  return {fmt::format("bitcast ({} to {})", integer.typed(), Reg{"", type}.type()), type};
}

Reg LlvmWriter::sequence(DType type, int count, const std::function<std::int64_t(int)>& element) {
  std::string text = "<";
  for (int i = 0; i < count; ++i) text += (i > 0 ? ", " : "") + constant(type, element(i)).typed();
  return {text + ">", type, count};
}

Reg LlvmWriter::widen(const Reg& value) {
  if (value.count > 1) return value;
  Reg vector{"", value.element, lanes_};
  vector.name = assign("insertelement {} poison, {}, i32 0", vector.type(), value.typed());
  vector.name = assign("shufflevector {}, {} poison, <{} x i32> zeroinitializer", vector.typed(),
                       vector.type(), lanes_);
  return vector;
}

Reg LlvmWriter::shuffle(const Reg& a, const Reg& b, int count,
                        const std::function<std::int64_t(int)>& source) {
  return {assign("shufflevector {}, {}, {}", a.typed(), b.typed(),
                 sequence(DType::i32, count, source).typed()),
          a.element, count};
}

Reg LlvmWriter::extract(const Reg& vector, const Reg& position) {
  if (vector.count == 1) return vector;
  return {assign("extractelement {}, {}", vector.typed(), position.typed()), vector.element};
}

Reg LlvmWriter::convert(const char* instruction, const Reg& value, DType to) {
  Reg result{value.name, to, value.count};
  if (result.type() != value.type())
    result.name = assign("{} {} to {}", instruction, value.typed(), result.type());
  return result;
}

Reg LlvmWriter::binary(std::string_view instruction, const Reg& a, const Reg& b) {
  const Reg left = b.count > 1 ? widen(a) : a;
  const Reg right = a.count > 1 ? widen(b) : b;
  return {assign("{} {}, {}", instruction, left.typed(), right.name), a.element, left.count};
}

Reg LlvmWriter::compare(std::string_view instruction, const Reg& a, const Reg& b) {
  Reg result = binary(instruction, a, b);
  result.element = DType::boolean;
  return result;
}

Reg LlvmWriter::select(const Reg& condition, const Reg& a, const Reg& b) {
  const bool is_vector = std::max({condition.count, a.count, b.count}) > 1;
  const Reg left = is_vector ? widen(a) : a;
  const Reg right = is_vector ? widen(b) : b;
  return {assign("select {}, {}, {}", condition.typed(), left.typed(), right.typed()), a.element,
          left.count};
}

Mask LlvmWriter::both(const Mask& a, const Mask& b) {
  if (a.name.empty() || b.name.empty()) return a.name.empty() ? b : a;
  return binary("and", a, b);
}

Reg LlvmWriter::mask_bits(const Mask& mask) {
  const std::string packed = assign("bitcast {} to i{}", mask.typed(), mask.count);
  return {assign("zext i{} {} to i32", mask.count, packed), DType::u32};
}

Reg LlvmWriter::any(const Mask& mask) {
  if (mask.name.empty()) return constant(DType::boolean, 1);
  return mask.count == 1 ? mask : compare("icmp ne", mask_bits(mask), constant(DType::u32, 0));
}

std::string LlvmWriter::finish(const std::string& signature) const {
  std::string text = fmt::format("{} {{\n{}{}  ret void\n}}\n", signature, stack_slots_, body_);
  for (const std::string& declaration : declarations_) text += declaration;
  return text +
         "!0 = !{i32 1}\n!1 = !{!\"branch_weights\", i32 1, i32 100000}\n"
         "!2 = !{!\"llvm.loop.unroll.full\"}\n";
}

}  // namespace kiln::codegen
