#include <algorithm>
#include <map>
#include <tuple>

#include "core/bits.hpp"
#include "ir/passes/passes.hpp"

namespace kiln::ir {
namespace {

std::optional<std::uint64_t> fold_integers(Op op, std::int64_t a, std::int64_t b) {
  const auto left = static_cast<std::uint64_t>(a);
  const auto right = static_cast<std::uint64_t>(b);
  switch (op) {
    case Op::add: return left + right;
    case Op::sub: return left - right;
    case Op::mul: return left * right;
    default: break;
  }
  // From here on, signed and unsigned agree.
  if (a < 0 || b < 0) return std::nullopt;
  switch (op) {
    case Op::div: return b == 0 ? 0 : left / right;
    case Op::rem: return b == 0 ? 0 : left % right;
    case Op::min: return std::min(left, right);
    case Op::max: return std::max(left, right);
    case Op::eq: return a == b;
    case Op::lt: return a < b;
    case Op::le: return a <= b;
    default: return std::nullopt;
  }
}

class Simplifier {
 public:
  Simplifier(const Kernel& source, bool has_one_lane)
      : source_(source),
        has_one_lane_(has_one_lane),
        renamed_(source.instructions.size(), -1),
        result_(source.declaration()) {}

  Kernel run() && {
    result_.body = rewrite(source_.body);
    return std::move(result_);
  }

 private:
  using Key = std::tuple<Op, DType, std::uint64_t, std::vector<Id>>;

  Id leaf(Op op, DType type, std::uint64_t immediate) {
    const auto [entry, is_new] = known_.try_emplace({op, type, immediate, {}});
    if (is_new) entry->second = result_.add({op, type, {}, immediate});
    return entry->second;
  }

  Id constant(DType type, std::uint64_t value) {
    return leaf(Op::constant, type, truncate_bits(value, type));
  }

  /// An existing value that equals the instruction.
  std::optional<Id> fold(const Instruction& instruction) {
    const Op op = instruction.op;
    const DType type = instruction.type;
    const std::vector<Id>& operands = instruction.operands;
    const auto a = result_.integer_constant(operands[0]);
    if (op == Op::select && a) return operands[*a != 0 ? 1 : 2];
    if (op == Op::cast && a && is_integer(type)) return constant(type, *a);
    if (op == Op::bit_not && a) return constant(type, type == DType::boolean ? 1 - *a : ~*a);
    if (operands.size() != 2) return std::nullopt;

    const auto b = result_.integer_constant(operands[1]);
    if (const auto value = a && b ? fold_integers(op, *a, *b) : std::nullopt)
      return constant(type, *value);
    const bool one_is_identity = op == Op::mul || (op == Op::bit_and && type == DType::boolean);
    if ((one_is_identity && a == 1) || ((op == Op::add || op == Op::bit_or) && a == 0))
      return operands[1];
    if ((one_is_identity || op == Op::div) && b == 1) return operands[0];
    if ((op == Op::add || op == Op::sub || op == Op::shl || op == Op::shr) && b == 0)
      return operands[0];
    if ((op == Op::mul && (a == 0 || b == 0)) || (op == Op::rem && b == 1))
      return constant(type, 0);
    return std::nullopt;
  }

  Region rewrite(const Region& region) {
    Region rewritten;
    std::vector<std::map<Key, Id>::iterator> scoped;
    for (const Id id : region) {
      const Instruction& original = source_[id];
      Instruction copy{original.op, original.type, original.operands, original.immediate,
                       original.width};
      for (Id& operand : copy.operands) {
        const Instruction& value = source_[operand];
        operand =
            is_leaf(value.op) ? leaf(value.op, value.type, value.immediate) : renamed_[operand];
      }
      if (has_one_lane_ && (copy.op == Op::shuffle || copy.op == Op::shuffle_xor)) {
        renamed_[id] = copy.operands[0];
        continue;
      }
      if (has_one_lane_ && copy.op == Op::ballot) copy.op = Op::cast;
      if (is_pure(copy.op)) {
        if (const std::optional<Id> folded = fold(copy)) {
          renamed_[id] = *folded;
          continue;
        }
        const auto [entry, is_new] =
            known_.try_emplace({copy.op, copy.type, copy.immediate, copy.operands},
                               static_cast<Id>(result_.instructions.size()));
        renamed_[id] = entry->second;
        if (!is_new) continue;
        scoped.push_back(entry);
      }
      if (copy.op == Op::branch && result_.integer_constant(copy.operands[0]) == 0 &&
          original.otherwise.empty())
        continue;
      const Id added = renamed_[id] = result_.add(std::move(copy));
      rewritten.push_back(added);
      Region body = rewrite(original.body);
      Region otherwise = rewrite(original.otherwise);
      result_.instructions[added].body = std::move(body);
      result_.instructions[added].otherwise = std::move(otherwise);
    }
    for (const auto& entry : scoped) known_.erase(entry);
    return rewritten;
  }

  const Kernel& source_;
  bool has_one_lane_;
  std::vector<Id> renamed_;
  Kernel result_;
  std::map<Key, Id> known_;
};

}  // namespace

Kernel simplify(const Kernel& kernel, bool has_one_lane) {
  return Simplifier(kernel, has_one_lane).run();
}

}  // namespace kiln::ir
