
#include <bit>

#include "core/fail.hpp"
#include "ir/kernel.hpp"

namespace kiln::ir {
namespace {

bool is_in(Domain domain, DType type) {
  const bool real = type == DType::f32 || type == DType::f64;
  switch (domain) {
    case Domain::any: return true;
    case Domain::number: return real || is_integer(type);
    case Domain::integer: return is_integer(type);
    case Domain::bits: return !is_floating(type);
    default: return real;
  }
}

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : kernel_(kernel), visible_(kernel.instructions.size()) {}

  void check_region(const Region& region) {
    for (const Id id : region) {
      current_ = id;
      check_operands_exist();
      check_signature(kernel_[id]);
      visible_[id] = kernel_[id].op == Op::loop;
      check_region(kernel_[id].body);
      check_region(kernel_[id].otherwise);
      visible_[id] = !is_effect(kernel_[id].op) || kernel_[id].op == Op::atomic;
    }
    for (const Id id : region) visible_[id] = false;
  }

 private:
  void require(bool condition, std::string_view problem) const {
    expect(condition, "kernel {}: %{} ({}): {}", kernel_.name, current_,
           info(kernel_[current_].op).name, problem);
  }

  void check_operands_exist() const {
    for (const Id id : kernel_[current_].operands) {
      require(id >= 0 && id < std::ssize(kernel_.instructions), "an operand does not exist");
      const Instruction& value = kernel_[id];
      require(is_leaf(value.op) || visible_[id], "an operand is used outside its scope");
      if (value.op == Op::shared) {
        require(std::cmp_less(value.immediate, kernel_.shared_bytes), "shared memory is too small");
      } else if (value.op == Op::local || value.op == Op::table) {
        require(value.immediate <
                    (value.op == Op::local ? kernel_.locals.size() : kernel_.tables.size()),
                "an array does not exist");
      } else if (value.op == Op::parameter || value.op == Op::buffer) {
        require(value.immediate < kernel_.parameters.size(), "a parameter does not exist");
        const Parameter& declared = kernel_.parameters[value.immediate];
        require(declared.type == value.type && declared.is_buffer == (value.op == Op::buffer),
                "a parameter differs from its declaration");
      }
    }
  }

  const Instruction& operand(std::size_t position) const {
    const std::vector<Id>& operands = kernel_[current_].operands;
    require(position < operands.size(), "too few operands");
    return kernel_[operands[position]];
  }

  /// The type of an operand that must be a plain value.
  DType value_type(std::size_t position) const {
    const Instruction& value = operand(position);
    require(!is_array(value.op) && value.op != Op::variable && value.width == 1,
            "an array, variable or vector is used as a value");
    return value.type;
  }

  /// The operands from `first` on are exactly `count` values of `type`.
  void require_values(std::size_t first, std::size_t count, DType type) const {
    require(kernel_[current_].operands.size() == first + count, "wrong number of operands");
    for (std::size_t i = first; i < first + count; ++i) {
      require(value_type(i) == type, "operand types differ");
    }
  }

  void check_access(const Instruction& access) const {
    require(is_array(operand(0).op), "not an array");
    require(operand(0).type == access.type || kernel_.is_users, "the array has another type");
    require(operand(0).op != Op::table || access.op == Op::load, "a table is read-only");
    require(value_type(1) == DType::i32 || value_type(1) == DType::i64,
            "the index must be i32 or i64");
    if (access.op == Op::prefetch) return;
    require(value_type(2) == DType::boolean, "the mask must be bool");
    require(std::has_single_bit(static_cast<unsigned>(access.width)) &&
                access.width * size_of(access.type) <= 16,
            "a vector has a power of two of elements, in at most 16 bytes");
    const bool compares = access.op == Op::atomic &&
                          static_cast<Atomic>(access.immediate) == Atomic::compare_exchange;
    require_values(3, access.op == Op::load ? 0 : access.width + (compares ? 1 : 0), access.type);
  }

  void check_loop(std::size_t bounds, DType type) const {
    const std::size_t count = kernel_[current_].operands.size();
    require(count == bounds + 1 || (bounds > 0 && count == bounds), "wrong number of operands");
    for (std::size_t i = 0; i < bounds; ++i) require(value_type(i) == type, "operand types differ");
    require(count == bounds ||
                (operand(bounds).op == Op::variable && operand(bounds).type == DType::boolean),
            "not a bool variable");
  }

  void check_cast(DType from, DType to) const {
    const bool is_native = is_half(to) ? from == DType::f32
                                       : !is_half(from) || (from == DType::f16 && to == DType::f32);
    require(to != DType::boolean && is_native, "no such cast");
  }

  void check_signature(const Instruction& instruction) const {
    const OpInfo& op = info(instruction.op);
    const DType type = instruction.type;
    require(op.op_class != OpClass::leaf, "a leaf is in a region");
    require(is_in(op.domain, op.op_class == OpClass::comparison ? value_type(0) : type),
            "wrong type for the operation");
    switch (op.op_class) {
      case OpClass::unary: return require_values(0, 1, type);
      case OpClass::binary: return require_values(0, 2, type);
      case OpClass::ternary: return require_values(0, 3, type);
      case OpClass::comparison:
        require(type == DType::boolean, "a comparison gives bool");
        return require_values(0, 2, value_type(0));
      default: break;
    }
    switch (instruction.op) {
      case Op::select:
        require(value_type(0) == DType::boolean, "the condition must be bool");
        return require_values(1, 2, type);
      case Op::dot_bf16:
        require(value_type(0) == DType::u32 && value_type(1) == DType::u32,
                "the pairs must be u32");
        return require_values(2, 1, DType::f32);
      case Op::cast: return check_cast(value_type(0), type);
      case Op::bitcast:
        return require(size_of(value_type(0)) == size_of(type) && type != DType::boolean &&
                           value_type(0) != DType::boolean,
                       "sizes differ");
      case Op::extract:
        return require(operand(0).op == Op::load && operand(0).width > 1 &&
                           operand(0).type == type &&
                           std::cmp_less(instruction.immediate, operand(0).width),
                       "no such component");
      case Op::load:
      case Op::store:
      case Op::atomic:
      case Op::prefetch: return check_access(instruction);
      case Op::read:
      case Op::write:
        require(operand(0).op == Op::variable && operand(0).type == type,
                "not a variable of this type");
        return require_values(1, instruction.op == Op::write ? 1 : 0, type);
      case Op::shuffle:
      case Op::shuffle_xor:
        require(value_type(0) == type && size_of(type) == 4, "only 32-bit values are shuffled");
        return require_values(1, instruction.op == Op::shuffle ? 1 : 0, DType::i32);
      case Op::address:
        return require(operand(0).op == (type == DType::u32 ? Op::shared : Op::buffer),
                       "not an array of that kind");
      case Op::ptx:
        return require(instruction.immediate < kernel_.ptx.size(), "its text does not exist");
      case Op::variable: return require_values(0, 1, type);
      case Op::ballot:
      case Op::branch: return require_values(0, 1, DType::boolean);
      case Op::repeat: return check_loop(0, type);
      case Op::loop: return check_loop(3, type);
      default: return require_values(0, 0, type);
    }
  }

  const Kernel& kernel_;
  std::vector<bool> visible_;
  Id current_ = 0;
};

}  // namespace

void verify(const Kernel& kernel) { Verifier(kernel).check_region(kernel.body); }

}  // namespace kiln::ir
