#include "lang/subgroup.hpp"

#include "core/bits.hpp"
#include "lang/statements.hpp"

namespace kiln::lang {
namespace {

/// Devices exchange 32 bits at a time.
Value exchange(const Value& x, ir::Op op, const std::vector<ir::Id>& lane, int mask) {
  const DType type = x.type();
  // A user's shuffle stays until the check of divergence has seen that its lanes agree.
  if (target().subgroup_size == 1 && !Builder::current().kernel().is_users) return x;
  if (size_of(type) == 4) {
    std::vector<ir::Id> operands{x.id()};
    operands.insert(operands.end(), lane.begin(), lane.end());
    return Value::of(
        Builder::current().add({op, type, operands, static_cast<std::uint64_t>(mask)}));
  }
  const auto word = [&](const Value& bits) {
    return cast(exchange(cast(bits, DType::u32), op, lane, mask), bits.type());
  };
  if (type == DType::boolean) return word(x);
  const Value bits = bitcast(x, bits_type(type));
  return bitcast(size_of(type) == 8 ? word(bits) | word(bits >> 32) << 32 : word(bits), type);
}

}  // namespace

Value shuffle(const Value& x, const Value& lane) {
  return exchange(x, ir::Op::shuffle, {lane.id()}, 0);
}

Value shuffle_xor(const Value& x, int mask) { return exchange(x, ir::Op::shuffle_xor, {}, mask); }

std::vector<Value> transpose_lanes(std::vector<Value> rows) {
  // Each round swaps the off-diagonal quarters of every square of side `2 * bit`.
  for (int bit = 1; bit < std::ssize(rows); bit *= 2) {
    const Value is_left = (lane_index() & bit) == 0;
    for (int row = 0; row < std::ssize(rows); ++row) {
      if ((row & bit) != 0) continue;
      const Value upper = rows[row];
      const Value lower = rows[row + bit];
      rows[row] = select(is_left, upper, shuffle_xor(lower, bit));
      rows[row + bit] = select(is_left, shuffle_xor(upper, bit), lower);
    }
  }
  return rows;
}

}  // namespace kiln::lang
