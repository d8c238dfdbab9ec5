// A fragment is a local array of each lane. On tensor cores it has their layout. Elsewhere lane `l`
// has columns `l`, `l + lanes`, ..., and the lanes pass the left factor's elements round.
#include "kiln/lang/matrix.hpp"
#include "lang/ptx.hpp"
#include "lang/subgroup.hpp"
#include "lang/user/tracer.hpp"

namespace kiln {
namespace lang {
namespace {

constexpr int side = fragment_side;

bool is_native() { return target().has_matrix_units(); }
/// Any further lanes repeat these.
int column_lanes() { return std::min(target().subgroup_size, side); }
int elements_of_lane() { return is_native() ? 8 : side * side / column_lanes(); }

Value get(const Window& fragment, const Value& position) {
  return load({fragment, position, true}, fragment.form.part, 1).parts[0];
}
void set(const Window& fragment, const Value& position, const Value& value) {
  store({fragment, position, true}, {value});
}
Value number(int value) { return constant(DType::i32, value); }

/// Unrolled where the fragments can stay in registers.
void for_each(int count, const std::function<void(const Value&)>& body) {
  if (target().subgroup_size < side) return loop(0, count, 1, body);
  for (int i = 0; i < count; ++i) body(number(i));
}

/// The row and the column of one of this lane's elements.
std::pair<Value, Value> place_of(FragmentRole role, const Value& element) {
  const Value lane = lane_index();
  if (!is_native())
    return {element % side, element / side * column_lanes() + lane % column_lanes()};
  const Value along = lane % 4 * 2 + element % 2;
  const Value inner = element / 2 % 2 * 8;
  const Value outer = element / 4 * 8;
  if (role == FragmentRole::b) return {along + inner, lane / 4 + outer};
  return {lane / 4 + inner, along + outer};
}

Value pair_of(const Window& fragment, int first) {
  const auto bits = [&](int position) {
    return cast(bitcast(get(fragment, number(position)), DType::u16), DType::u32);
  };
  return bits(first) | bits(first + 1) << 16;
}

/// One instruction, if the matrix is in shared memory with aligned lines.
bool load_whole(Tracer& tracer, FragmentRole role, const Window& fragment, const Window& matrix,
                const Value& first, const Value& row_stride, const Value& column_stride,
                Location where) {
  const TracedArray array = tracer.arrays[matrix.array];
  if (!is_native() || role == FragmentRole::sums || array.space != TracedArray::Space::shared)
    return false;
  const bool by_rows = tracer.builder.kernel().integer_constant(column_stride.id()) == 1;
  // Lanes name the lines of four 8 x 8 squares, in the order of the fragment's registers.
  const Value down = lane_index() / 8 % 2 * 8;
  const Value across = lane_index() / 16 * 8;
  const Value start = first + (by_rows ? (down + lane_index() % 8) * row_stride + across
                                       : (across + lane_index() % 8) * column_stride + down);
  if (tracer.alignment_of(array, matrix.offset + start, 2, 16) < 16) return false;
  const Place line = locate(matrix, start, 8, where);
  const Values pairs = load_fragments(
      address_of(Array::of(array.leaf).as(matrix.form.part), select(line.mask, line.part, 0)),
      by_rows == (role == FragmentRole::b));
  for (int i = 0; i < 8; ++i)
    set(fragment, number(i),
        bitcast(cast(pairs[i / 2] >> i % 2 * 16, DType::u16), matrix.form.part));
  return true;
}

}  // namespace

Window new_fragment(DType type, Location where) {
  const Tracer& tracer = Tracer::current(where);
  const int threads = Builder::current().kernel().block_threads;
  if (threads % target().subgroup_size != 0)
    tracer.refuse(
        "a fragment needs whole subgroups, and a block of {} threads is not a multiple of {}",
        threads, target().subgroup_size);
  const DType held = is_native() ? type : DType::f32;
  return local_window({held, size_of(held), size_of(held)}, elements_of_lane(), where);
}

void fill_fragment(const Window& fragment, const Value& value) {
  for_each(elements_of_lane(), [&](const Value& element) { set(fragment, element, value); });
}

void move_fragment(bool is_store, FragmentRole role, const Window& fragment, const Window& matrix,
                   const Value& first, const Value& row_stride, const Value& column_stride,
                   Location where) {
  Tracer& tracer = Tracer::current(where);
  tracer.require_convergence(false, "a fragment's load or store");
  if (load_whole(tracer, role, fragment, matrix, as_index(first), as_index(row_stride),
                 as_index(column_stride), where))
    return;
  for_each(elements_of_lane(), [&](const Value& element) {
    const auto [row, column] = place_of(role, element);
    Place place = locate(
        matrix, as_index(first) + row * as_index(row_stride) + column * as_index(column_stride), 1,
        where);
    if (!is_store)
      return set(fragment, element,
                 cast(load(place, matrix.form.part, 1).parts[0], fragment.form.part));
    if (!is_native() && target().subgroup_size > side)
      place.mask = place.mask & (lane_index() < side);
    store(place, {get(fragment, element)});
  });
}

void multiply_fragments(const Window& sums, const Window& a, const Window& b, DType type,
                        Location where) {
  Tracer::current(where).require_convergence(false, "multiply_add");
  if (is_native()) {
    const std::array left{pair_of(a, 0), pair_of(a, 2), pair_of(a, 4), pair_of(a, 6)};
    for (int half = 0; half < 8; half += 4) {
      std::vector<Variable> part;
      part.reserve(4);
      for (int i = 0; i < 4; ++i) part.emplace_back(get(sums, number(half + i)));
      multiply_fragments(part, left, std::array{pair_of(b, half), pair_of(b, half + 2)}, type);
      for (int i = 0; i < 4; ++i) set(sums, number(half + i), part[i].get());
    }
    return;
  }
  const int lanes = column_lanes();
  loop(0, side, 1, [&](const Value& k) {
    for_each(side, [&](const Value& row) {
      const Value left = shuffle(get(a, k / lanes * side + row), k % lanes);
      for_each(side / lanes, [&](const Value& column) {
        const Value element = column * side + row;
        set(sums, element, fma(left, get(b, column * side + k), get(sums, element)));
      });
    });
  });
}

void copy_async(const Place& from, const Place& to, int count) {
  Tracer& tracer = Tracer::current(to.where);
  const TracedArray source = tracer.arrays[from.window.array];
  const TracedArray destination = tracer.arrays[to.window.array];
  const DType type = to.window.form.part;
  const int bytes = size_of(type);
  if (!is_native() || source.space != TracedArray::Space::device ||
      destination.space != TracedArray::Space::shared || count * bytes % 16 != 0 ||
      tracer.alignment_of(destination, to.part, bytes, 16) < 16 ||
      tracer.alignment_of(source, from.part, bytes, 16) < 16)
    return store(to, load(from, type, count).parts);
  if_then(to.mask, [&] {
    for (int first = 0; first < count; first += 16 / bytes) {
      copy_async(
          address_of(Array::of(destination.leaf).as(type), to.part + first),
          address_of(Array::of(source.leaf).as(type), select(from.mask, from.part + first, 0)),
          select(from.mask, 16, 0));
    }
  });
}

}  // namespace lang

void commit_copies() {
  if (lang::is_native()) lang::commit_copies();
}

void wait_for_copies(int pending) {
  if (pending < 0) lang::Tracer::current().refuse("wait_for_copies: {} groups", pending);
  if (lang::is_native()) lang::wait_for_copies(pending);
}

}  // namespace kiln
