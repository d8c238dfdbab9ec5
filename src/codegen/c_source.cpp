#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <span>

#include "codegen/c_dialect.hpp"
#include "codegen/codegen.hpp"
#include "core/bits.hpp"
#include "core/fail.hpp"

namespace kiln::codegen {
namespace {

using ir::Id;
using ir::Instruction;
using ir::Op;

/// How a type is held in a register.
DType held_as(DType type) { return is_half(type) ? DType::u16 : type; }
/// How a type is held in memory or passed as an argument.
DType stored_as(DType type) { return type == DType::boolean ? DType::u8 : held_as(type); }

const char* infix(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::sub: return "-";
    case Op::mul: return "*";
    case Op::div: return "/";
    case Op::rem: return "%";
    case Op::bit_and: return "&";
    case Op::bit_or: return "|";
    case Op::bit_xor: return "^";
    case Op::shl: return "<<";
    case Op::shr: return ">>";
    case Op::eq: return "==";
    case Op::ne: return "!=";
    case Op::lt: return "<";
    case Op::le: return "<=";
    default: return nullptr;
  }
}

class CEmitter {
 public:
  CEmitter(const ir::Kernel& kernel, const ir::Target& target) : kernel_(kernel), target_(target) {}

  std::string run() && {
    out_ = c_prelude(target_, kernel_.is_users);
    find_punned_arrays();
    for (std::size_t i = 0; i < kernel_.tables.size(); ++i) {
      out_ += fmt::format("TABLE u8 table{}[] = {{", i);
      for (const char byte : kernel_.tables[i])
        out_ += fmt::format("{},", static_cast<unsigned char>(byte));
      out_ += "};\n";
    }
    std::string parameters;
    std::string openings;
    for (std::size_t i = 0; i < kernel_.parameters.size(); ++i) {
      const auto [type, is_buffer] = kernel_.parameters[i];
      if (i > 0) parameters += ",";
      if (is_buffer) {
        parameters += fmt::format("\n    BUFFER_PARAMETER({}, p{})", stored_as(type), i);
        openings += fmt::format("  OPEN_BUFFER({}, p{});\n", stored_as(type), i);
      } else {
        parameters += fmt::format("\n    {} p{}", stored_as(type), i);
      }
    }
    for (std::size_t i = 0; i < kernel_.tensor_maps.size(); ++i)
      parameters += fmt::format(",\n    const __grid_constant__ TensorMap map{}", i);
    out_ += fmt::format("\n{} {}({}) {{\n{}", attributes(), entry_point, parameters, openings);
    if (target_.language == ir::Language::cuda && kernel_.shared_bytes > most_static_shared_bytes) {
      out_ += fmt::format("  extern SHARED_MEMORY();  // {} bytes\n", kernel_.shared_bytes);
    } else if (kernel_.shared_bytes > 0) {
      out_ += fmt::format("  SHARED_MEMORY({});\n", kernel_.shared_bytes);
    }
    for (std::size_t i = 0; i < kernel_.locals.size(); ++i)
      out_ += fmt::format("  ALIGNED {} local{}[{}];\n", stored_as(kernel_.locals[i].type), i,
                          kernel_.locals[i].count);
    out_ += "  BEGIN();\n";
    emit_region(kernel_.body);
    return out_ + "}\n";
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    out_.append(2 * depth_, ' ').append(fmt::format(format, std::forward<Args>(args)...)) += '\n';
  }

  /// A C compiler assumes that accesses of different types never meet.
  void find_punned_arrays() {
    for (const Instruction& access : kernel_.instructions) {
      if ((access.op == Op::load || access.op == Op::store || access.op == Op::atomic) &&
          stored_as(access.type) != stored_as(kernel_[access.operands[0]].type))
        punned_.insert(access.operands[0]);
    }
  }

  const char* space_of(Id array) const {
    const Op op = kernel_[array].op;
    return op == Op::buffer
               ? "GLOBAL"
               : (op == Op::shared ? "LOCAL" : (op == Op::local ? "PRIVATE" : "CONSTANT"));
  }

  std::string element(const Instruction& access) const {
    const Id array = access.operands[0];
    const std::string start =
        punned_.contains(array)
            ? fmt::format("(({} {}*){})", space_of(array), stored_as(access.type), name(array))
            : name(array);
    return fmt::format("{}[{}]", start, name(access.operands[1]));
  }

  std::string guard_of(const Instruction& access) const {
    return kernel_.integer_constant(access.operands[2]) == 1
               ? ""
               : fmt::format("if ({}) ", name(access.operands[2]));
  }

  std::string attributes() const {
    std::string text = fmt::format("KERNEL({}", kernel_.block_threads);
    if (kernel_.resident_blocks > 0 && target_.language == ir::Language::cuda)
      text += fmt::format(", {}", kernel_.resident_blocks);
    return text + (kernel_.cluster_blocks > 1
                       ? fmt::format(") __cluster_dims__({}, 1, 1)", kernel_.cluster_blocks)
                       : ")");
  }

  std::string name(Id id) const {
    const Instruction& value = kernel_[id];
    const DType type = held_as(value.type);
    switch (value.op) {
      case Op::constant:
        if (is_floating(type))
          return fmt::format("BITCAST({}, ({}){:#x}UL)", type, bits_type(type), value.immediate);
        return fmt::format("(({}){}UL)", type, value.immediate);
      case Op::parameter:
      case Op::buffer: return fmt::format("p{}", value.immediate);
      case Op::shared:
        return fmt::format("((LOCAL {}*)(shared_memory + {}))", stored_as(type), value.immediate);
      case Op::local: return fmt::format("local{}", value.immediate);
      case Op::table:
        return fmt::format("((CONSTANT {}*)table{})", stored_as(type), value.immediate);
      case Op::tensor_map: return fmt::format("((u64)&map{})", value.immediate);
      case Op::block_index:
        return "BLOCK_INDEX";
        // The mask tells the compiler its range, which simplifies much of the index arithmetic.
      case Op::thread_index:
        return fmt::format("((i32)(THREAD_INDEX & {}))",
                           std::bit_ceil<unsigned>(kernel_.block_threads) - 1);
      case Op::subgroup_index:
        return fmt::format("((i32)(THREAD_INDEX / {}))", target_.subgroup_size);
      case Op::lane_index: return fmt::format("((i32)(THREAD_INDEX % {}))", target_.subgroup_size);
      default: return fmt::format("v{}", id);
    }
  }

  std::string call(std::string_view function, const Instruction& instruction) const {
    std::string text = std::string(function) + "(";
    const char* separator = "";
    for (const Id operand : instruction.operands)
      text += std::exchange(separator, ", ") + name(operand);
    return text + ")";
  }

  std::string min_or_max(const Instruction& instruction) const {
    const bool is_min = instruction.op == Op::min;
    if (instruction.type == DType::f32 && target_.has_sm80_arithmetic())
      return call(is_min ? "min_f32" : "max_f32", instruction);
    const std::string a = name(instruction.operands[0]);
    const std::string b = name(instruction.operands[1]);
    const std::string nan = is_floating(instruction.type) ? fmt::format(" || {0} != {0}", a) : "";
    return fmt::format("{0} {1} {2}{3} ? {0} : {2}", a, is_min ? "<" : ">", b, nan);
  }

  std::string expression(const Instruction& instruction) const {
    const DType type = held_as(instruction.type);
    const auto operand = [&](int position) { return name(instruction.operands[position]); };
    if (instruction.immediate == ir::approximate && instruction.op < Op::select)
      return call(fmt::format("FAST({})", ir::info(instruction.op).name), instruction);
    switch (instruction.op) {
      case Op::neg: return "-" + operand(0);
      case Op::abs: return call("fabs", instruction);
      case Op::bit_not: return (type == DType::boolean ? "!" : "~") + operand(0);
      case Op::min:
      case Op::max: return min_or_max(instruction);
      case Op::select: return fmt::format("{} ? {} : {}", operand(0), operand(1), operand(2));
      case Op::cast:
        if (is_half(instruction.type))
          return call(fmt::format("to_{}", instruction.type), instruction);
        if (kernel_[instruction.operands[0]].type == DType::f16)
          return call("from_f16", instruction);
        return fmt::format("({}){}", type, operand(0));
      case Op::bitcast: return fmt::format("BITCAST({}, {})", type, operand(0));
      case Op::address:
        return type == DType::u32 ? call("(u32)__cvta_generic_to_shared", instruction)
                                  : "(u64)" + operand(0);
      case Op::extract:
        return fmt::format("COMPONENT({}, {:x})", operand(0), instruction.immediate);
      case Op::read:
      case Op::variable: return operand(0);
      case Op::shuffle:
        return fmt::format("BITCAST({}, shuffle_lane(BITCAST(u32, {}), {}))", type, operand(0),
                           operand(1));
      case Op::shuffle_xor:
        return fmt::format("BITCAST({}, shuffle_xor(BITCAST(u32, {}), {}))", type, operand(0),
                           instruction.immediate);
      // NVRTC has a `ballot` of its own, which ptxas refuses from sm_70.
      case Op::ballot: return call("lane_ballot", instruction);
      default: break;
    }
    if (instruction.op == Op::rem && is_floating(type)) return call("fmod", instruction);
    const char* symbol = infix(instruction.op);
    if (symbol == nullptr) return call(ir::info(instruction.op).name, instruction);
    // C would multiply two u16 as int, which can overflow.
    return fmt::format("{}{} {} {}", type == DType::u16 ? "(u32)" : "", operand(0), symbol,
                       operand(1));
  }

  /// NVIDIA's compilers lose the sign of -(-32768) in 16 bits, so whatever could become that is
  /// done in 32, out of their sight.
  bool must_be_wide(const Instruction& instruction) const {
    const Op op = instruction.op;
    return target_.compute_capability > 0 && is_integer(instruction.type) &&
           size_of(instruction.type) == 2 &&
           (op == Op::neg || op == Op::add || op == Op::sub || op == Op::mul);
  }

  void emit_access(Id id) {
    const Instruction& access = kernel_[id];
    const std::vector<Id>& operands = access.operands;
    const std::string guard = guard_of(access);
    const std::string stored =
        access.width > 1 ? fmt::format("VECTOR({}, {})", stored_as(access.type), access.width)
                         : fmt::format("{}", stored_as(access.type));
    const std::string type = access.width > 1 ? stored : fmt::format("{}", held_as(access.type));
    std::string place = element(access);
    if (punned_.contains(operands[0])) {
      line("ALIASING({}, t{});", stored, id);
      place = fmt::format("*({} t{}*)&{}", space_of(operands[0]), id, place);
    } else if (access.width > 1) {
      place = fmt::format("*({} {}*)&{}", space_of(operands[0]), type, place);
    }
    if (access.op == Op::load) {
      std::string zeros = "0";
      for (int i = 1; i < access.width; ++i) zeros += ", 0";
      if (guard.empty()) return line("{} v{} = {};", type, id, place);
      return line("{0} v{1} = {{{2}}}; {3}v{1} = {4};", type, id, zeros, guard, place);
    }
    if (access.width == 1) return line("{}{} = {};", guard, place, name(operands[3]));
    std::string components = name(operands[3]);
    for (int i = 1; i < access.width; ++i) components += ", " + name(operands[3 + i]);
    line("{0}{{ {1} v{2} = {{{3}}}; {4} = v{2}; }}", guard, type, id, components, place);
  }

  void emit_atomic(Id id) {
    static constexpr std::array cuda_names{"Add", "Min", "Max", "And", "Or", "Xor", "Exch", "CAS"};
    static constexpr std::array opencl_names{"add", "min", "max",  "and",
                                             "or",  "xor", "xchg", "cmpxchg"};
    const Instruction& atomic = kernel_[id];
    const auto operation = static_cast<ir::Atomic>(atomic.immediate);
    const bool is_cuda = target_.language == ir::Language::cuda;
    const bool needs_type =
        is_floating(atomic.type) || operation == ir::Atomic::min || operation == ir::Atomic::max;
    const DType type = needs_type ? atomic.type : bits_type(atomic.type);
    const std::string function = is_cuda
                                     ? fmt::format("atomic{}", cuda_names.at(atomic.immediate))
                                     : fmt::format("{}_{}", size_of(type) == 8 ? "atom" : "atomic",
                                                   opencl_names.at(atomic.immediate));
    const std::string expected = operation == ir::Atomic::compare_exchange
                                     ? fmt::format("({}){}, ", type, name(atomic.operands[4]))
                                     : "";
    line("{0} v{1} = 0; {2}v{1} = {3}(({4} {5}*)&{6}, {7}({5}){8});", atomic.type, id,
         guard_of(atomic), function, space_of(atomic.operands[0]), type, element(atomic), expected,
         name(atomic.operands[3]));
  }

  void emit_ptx(const Instruction& instruction) {
    std::string changed;
    std::string read;
    for (const Id id : instruction.operands) {
      const DType type = kernel_[id].type;
      const bool is_variable = kernel_[id].op == Op::variable;
      const char registers =
          type == DType::f32 ? 'f' : (size_of(type) == 8 ? 'l' : (size_of(type) == 2 ? 'h' : 'r'));
      std::string& list = is_variable ? changed : read;
      list += fmt::format(R"({}"{}{}"({}))", list.empty() ? "" : ", ", is_variable ? "+" : "",
                          registers, name(id));
    }
    line(R"(asm volatile({:?} : {} : {} : "memory");)", kernel_.ptx[instruction.immediate], changed,
         read);
  }

  /// A body that tests, and then does the rest only if it is to go on, becomes a plain exit: a
  /// compiler does not see through the flag where there is a barrier.
  void emit_repeat(const Instruction& loop) {
    const std::span<const Id> body(loop.body);
    const auto last_write = std::find_if(body.rbegin(), body.rend(),
                                         [&](Id id) { return kernel_[id].op == Op::write; });
    const Instruction* rest = last_write != body.rend() ? &kernel_[body.back()] : nullptr;
    const bool exits =
        rest != nullptr && rest->op == Op::branch && rest->otherwise.empty() &&
        kernel_[*last_write].operands == std::vector{loop.operands[0], rest->operands[0]};
    line("while ({}) {{", name(loop.operands[0]));
    emit_region(body.first(body.size() - (exits ? 1 : 0)));
    if (exits) {
      line("  if (!{}) break;", name(rest->operands[0]));
      emit_region(rest->body);
    }
    line("}}");
  }

  void emit_region(std::span<const Id> region) {
    ++depth_;
    for (const Id id : region) {
      const Instruction& instruction = kernel_[id];
      const auto operand = [&](int position) { return name(instruction.operands[position]); };
      switch (instruction.op) {
        case Op::load: emit_access(id); break;
        case Op::store:
          if (punned_.contains(instruction.operands[0])) line("ALIAS_FENCE();");
          emit_access(id);
          if (punned_.contains(instruction.operands[0])) line("ALIAS_FENCE();");
          break;
        case Op::atomic: emit_atomic(id); break;
        case Op::fence: line("FENCE();"); break;
        case Op::repeat: emit_repeat(instruction); break;
        case Op::prefetch:
        case Op::spill: break;
        case Op::ptx: emit_ptx(instruction); break;
        case Op::write: line("{} = {};", operand(0), operand(1)); break;
        case Op::barrier: line("BARRIER();"); break;
        case Op::branch:
          line("if ({}) {{", operand(0));
          emit_region(instruction.body);
          if (!instruction.otherwise.empty()) line("}} else {{");
          emit_region(instruction.otherwise);
          line("}}");
          break;
        case Op::loop:
          // Kiln's own kernels unroll while they are traced; more would only cost registers and
          // compile time.
          if (!kernel_.is_users) line("#pragma unroll 1");
          line("for ({0} v{1} = {2}; {5}v{1} < {3}; v{1} += {4}) {{", instruction.type, id,
               operand(0), operand(1), operand(2),
               instruction.operands.size() > 3 ? operand(3) + " && " : "");
          emit_region(instruction.body);
          line("}}");
          break;
        default:
          line("{} v{} = {}({});", held_as(instruction.type), id,
               must_be_wide(instruction) ? "opaque" : "", expression(instruction));
      }
    }
    --depth_;
  }

  const ir::Kernel& kernel_;
  const ir::Target& target_;
  std::set<Id> punned_;
  std::string out_;
  std::size_t depth_ = 0;
};

}  // namespace

Source generate_c(const ir::Kernel& kernel, const ir::Target& target) {
  return {CEmitter(kernel, target).run()};
}

}  // namespace kiln::codegen
