// Positions, barriers, atomics and subgroup operations.
#include "kiln/lang/threads.hpp"

#include <bit>

#include "core/bits.hpp"
#include "lang/subgroup.hpp"
#include "lang/user/tracer.hpp"

namespace kiln {
namespace lang {
namespace {

using ir::Op;

int block_threads() { return Builder::current().kernel().block_threads; }

Value thread_position(const Dim3& block, int axis) {
  const auto below = static_cast<int>(axis == 0 ? 1 : (axis == 1 ? block.x : block.x * block.y));
  const auto size = static_cast<int>(axis == 0 ? block.x : (axis == 1 ? block.y : block.z));
  if (size == 1) return constant(DType::i32, 0);
  const Value rows = below == 1 ? thread_index() : thread_index() / below;
  return below * size == block_threads() ? rows : rows % size;
}

/// The last subgroup of a block may lack some.
Value live_lanes() {
  const int lanes = target().subgroup_size;
  return block_threads() % lanes == 0 ? Value(lanes)
                                      : min(block_threads() - subgroup_index() * lanes, lanes);
}

Value from_lane(const Value& x, const Value& lane) {
  const Value exists = (lane >= 0) & (lane < live_lanes());
  return select(exists, shuffle(x, lane & (target().subgroup_size - 1)), x);
}

Value inclusive_scan(Value x, Builtin combine) {
  for (int distance = 1; distance < target().subgroup_size; distance *= 2)
    x = select(lane_index() >= distance, apply(combine, {shuffle(x, lane_index() - distance), x}),
               x);
  return x;
}

Value reduce(Value x, Builtin combine) {
  const int lanes = target().subgroup_size;
  if (block_threads() % lanes != 0) return shuffle(inclusive_scan(x, combine), live_lanes() - 1);
  for (int mask = 1; mask < lanes; mask *= 2) x = apply(combine, {x, shuffle_xor(x, mask)});
  // The lanes agree; taking one tells the CPU, and the check of divergence, so.
  return shuffle(x, 0);
}

Value native_atomic(ir::Atomic operation, const Place& place, const Value& value,
                    const Value& expected = {}) {
  Builder& builder = Builder::current();
  const DType type = value.type();
  ir::Instruction atomic{Op::atomic,
                         type,
                         {Tracer::current().arrays[place.window.array].leaf.id(),
                          index_of(place, type).id(), place.mask.id(), value.id()},
                         static_cast<std::uint64_t>(operation)};
  if (operation == ir::Atomic::compare_exchange) atomic.operands.push_back(expected.id());
  return Value::of(builder.add(std::move(atomic)));
}

/// For floats, where the device has no instruction.
Value atomic_by_exchange(Builtin combine, const Place& place, const Value& value) {
  const DType type = value.type();
  const Array array =
      Array::of(Tracer::current().arrays[place.window.array].leaf).as(bits_type(type));
  const Variable seen(array.load(index_of(place, type), place.mask));
  repeat([&] {
    const Value expected = seen.get();
    const Value desired =
        bitcast(apply(combine, {bitcast(expected, type), value}), bits_type(type));
    seen.set(native_atomic(ir::Atomic::compare_exchange, place, desired, expected));
    return seen.get() != expected;
  });
  return bitcast(seen.get(), type);
}

}  // namespace

Value position(Position which, int axis) {
  Tracer& tracer = Tracer::current();
  const Dim3& block = tracer.call.block;
  switch (which) {
    case Position::thread: return thread_position(block, axis);
    case Position::block: return tracer.block_position.at(axis);
    case Position::grid_size: return tracer.grid_size.at(axis);
    default:
      tracer.variant.uses_global_index = true;
      return tracer.block_position.at(axis) *
                 (axis == 0 ? block.x : (axis == 1 ? block.y : block.z)) +
             thread_position(block, axis);
  }
}

Value across_lanes(Lanes operation, const Value& x, const Value& operand, Builtin combine,
                   Location where) {
  Tracer& tracer = Tracer::current(where);
  tracer.require_convergence(false, "a subgroup operation");
  const int lanes = target().subgroup_size;
  const Value amount = saturating_cast(cast(operand, operand.type()), DType::i16);
  const Value number = cast(amount, DType::i32);
  const std::optional<std::int64_t> literal =
      tracer.builder.kernel().integer_constant(operand.id());
  switch (operation) {
    case Lanes::shuffle: return literal == 0 ? shuffle(x, 0) : from_lane(x, number);
    case Lanes::shuffle_xor:
      if (literal && *literal >= 0 && *literal < lanes && block_threads() % lanes == 0)
        return shuffle_xor(x, static_cast<int>(*literal));
      return from_lane(x, lane_index() ^ number);
    case Lanes::shuffle_up: return from_lane(x, lane_index() - number);
    case Lanes::shuffle_down: return from_lane(x, lane_index() + number);
    case Lanes::ballot: return Value::of(tracer.builder.add({Op::ballot, DType::u32, {x.id()}}));
    case Lanes::reduce: return reduce(x, combine);
    case Lanes::inclusive_scan: return inclusive_scan(x, combine);
    default:
      return select(lane_index() == 0, constant(x.type(), combine == Builtin::multiply ? 1 : 0),
                    shuffle(inclusive_scan(x, combine), lane_index() - 1));
  }
}

Value atomic(Atomic operation, const Place& place, const Value& value, const Value& expected) {
  Tracer& tracer = Tracer::current(place.where);
  const DType type = value.type();
  const TracedArray& array = tracer.arrays[place.window.array];
  if (array.space == TracedArray::Space::local)
    tracer.refuse("an atomic on {}, which no other thread can see", array.name);
  if (size_of(type) == 8 && !target().has_64_bit_atomics)
    tracer.refuse<DeviceError>(
        "this device has no 64-bit atomics (cl_khr_int64_base_atomics and "
        "cl_khr_int64_extended_atomics)");
  check_races(tracer, place, size_of(type), Touch::atomic);
  if (!is_floating(type)) return native_atomic(operation, place, value, expected);
  if (operation == Atomic::exchange || operation == Atomic::compare_exchange) {
    const DType bits = bits_type(type);
    return bitcast(
        native_atomic(operation, place, bitcast(value, bits), bitcast(cast(expected, type), bits)),
        type);
  }
  if (operation == Atomic::add && target().language != ir::Language::opencl)
    return native_atomic(operation, place, value);
  return atomic_by_exchange(operation == Atomic::add
                                ? Builtin::add
                                : (operation == Atomic::min ? Builtin::min : Builtin::max),
                            place, value);
}

}  // namespace lang

BlockSize block_size() {
  const Dim3& block = lang::Tracer::current().call.block;
  return {static_cast<int>(block.x), static_cast<int>(block.y), static_cast<int>(block.z)};
}

int subgroup_size() { return lang::Tracer::current().call.device.target.subgroup_size; }
Val<int> subgroup_index() { return Val<int>::of(lang::subgroup_index()); }
Val<int> lane_index() { return Val<int>::of(lang::lane_index()); }

void barrier(lang::Location where) {
  lang::Tracer& tracer = lang::Tracer::current(where);
  tracer.require_convergence(true, "a barrier");
  lang::barrier();
  if (tracer.checks_races) lang::write(tracer.epoch, lang::read(tracer.epoch) + 1);
}

void memory_fence() { lang::Tracer::current().builder.add({ir::Op::fence}); }

}  // namespace kiln
