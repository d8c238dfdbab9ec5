// Declaring arrays, and checked access to them.
#include <algorithm>
#include <bit>

#include "core/bits.hpp"
#include "lang/user/tracer.hpp"

namespace kiln::lang {
namespace {

using ir::Op;
using Space = TracedArray::Space;
using SiteKind = runtime::Site::Kind;

constexpr int most_local_bytes = 16 << 10;
constexpr int most_constant_bytes = 64 << 10;
constexpr int widest_vector = 64;

std::optional<std::int64_t> known(const Value& value) {
  return Builder::current().kernel().integer_constant(value.id());
}

Window declare(Tracer& tracer, TracedArray array, Form form, std::int64_t count) {
  array.name = fmt::format("the {} array from {}", array.name, text_of(tracer.builder.where));
  tracer.arrays.push_back(std::move(array));
  return {static_cast<int>(tracer.arrays.size()) - 1, form, constant(DType::i32, 0),
          constant(DType::i64, count)};
}

int bytes_of(const Tracer& tracer, const char* space, Form form, std::int64_t count, int in_use,
             int most) {
  if (count < 1) tracer.refuse("a {} array of {} elements", space, count);
  if (count > (most - in_use) / form.bytes) {
    tracer.refuse(
        "too much {} memory: {} elements of {} bytes, with {} bytes in use and {} allowed on {}",
        space, count, form.bytes, in_use, most, tracer.call.device.info.id);
  }
  return static_cast<int>(count) * form.bytes;
}

const TracedArray& array_of(const Tracer& tracer, const Window& window) {
  window.offset.id();  // Throws for a view of another kernel.
  return tracer.arrays[window.array];
}

/// Whether `0 <= index < limit`, for an i64 limit that is not negative.
Value is_below(const Value& index, const Value& limit) {
  if (const auto a = known(index), b = known(limit); a && b) return *a >= 0 && *a < *b;
  if (index.type() == DType::i64) return cast(index, DType::u64) < cast(limit, DType::u64);
  return cast(index, DType::u32) < cast(min(limit, std::int64_t{1} << 31), DType::u32);
}

/// Gives the mask of the access.
Value check_index(Tracer& tracer, const std::string& name, const Value& index, int count,
                  const Value& size) {
  if (!tracer.checks_bounds) return true;
  const Value limit =
      known(size) ? constant(DType::i64, std::max<std::int64_t>(*known(size) - (count - 1), 0))
                  : max(size - (count - 1), 0);
  const Value is_inside = is_below(index, count == 1 ? size : limit);
  if (!is_inside.is_literal() || known(is_inside) == 0)
    tracer.report_if(~is_inside, SiteKind::index, "", name,
                     count == 1 ? index : select(index < 0, index, max(index, size)), size);
  return is_inside;
}

/// Device memory may be too large for 32 bits.
Value parts_before(const TracedArray& array, const Window& window, const Value& index) {
  if (window.form.parts() == 1 && known(window.offset) == 0) return index;
  if (array.space == Space::device)
    return window.offset + cast(index, DType::i64) * window.form.parts();
  return window.offset + cast(index, DType::i32) * window.form.parts();
}

/// How many of `count` elements of `type` can move as one.
int vector_width(Tracer& tracer, const Place& place, DType type, int count) {
  const TracedArray& array = tracer.arrays[place.window.array];
  const int most = std::min(count & -count, 16 / size_of(type));
  if (most == 1 || array.space == Space::local) return 1;
  if (target().is_cpu()) return most;
  const int alignment =
      tracer.alignment_of(array, place.part, size_of(place.window.form.part), most * size_of(type));
  return std::max(
      (1 << std::countr_zero(static_cast<unsigned>(alignment | place.byte_offset))) / size_of(type),
      1);
}

}  // namespace

Value as_index(const Value& index) {
  const DType type =
      size_of(index.type()) == 8 || index.type() == DType::u32 ? DType::i64 : DType::i32;
  return cast(index, type);
}

Value index_of(const Place& place, DType type, int step) {
  const TracedArray& array = Tracer::current().arrays[place.window.array];
  const int part_bytes = size_of(place.window.form.part);
  const int bytes = size_of(type);
  Value index = place.part;
  if (bytes < part_bytes)
    index = (array.space == Space::device ? cast(index, DType::i64) : index) * (part_bytes / bytes);
  index = bytes > part_bytes ? ((index + place.byte_offset / part_bytes) >>
                                std::countr_zero<unsigned>(bytes / part_bytes)) +
                                   step
                             : index + (place.byte_offset / bytes + step);
  if (array.space != Space::local || !target().is_cpu()) return index;
  // The lanes' copies are interleaved, so that one index for all of them is one vector.
  const int in_granule = array.granule / bytes;
  const Value within = index & (in_granule - 1);
  return in_granule == 1
             ? index * target().subgroup_size + lane_index()
             : (index - within) * target().subgroup_size + lane_index() * in_granule + within;
}

Window shared_window(Form form, std::int64_t count, int alignment, Location where) {
  Tracer& tracer = Tracer::current(where);
  if (alignment < 1 || alignment > 1024 || !std::has_single_bit<unsigned>(alignment))
    tracer.refuse("a shared array's alignment is a power of two up to 1024, not {}", alignment);
  alignment = std::max(alignment, 16);
  const int bytes = bytes_of(tracer, "shared", form, count,
                             round_up(tracer.builder.kernel().shared_bytes, alignment),
                             target().shared_memory_bytes);
  const Array array = Array::shared(form.part, bytes / size_of(form.part), alignment);
  return declare(tracer, {Value::of(array.id()), Space::shared, "shared", -1, alignment}, form,
                 count);
}

Window local_window(Form form, std::int64_t count, Location where) {
  Tracer& tracer = Tracer::current(where);
  const int bytes = bytes_of(tracer, "local", form, count, tracer.local_bytes, most_local_bytes);
  tracer.local_bytes += bytes;
  std::vector<ir::LocalArray>& locals = tracer.builder.kernel().locals;
  const int granule = std::min(form.alignment, 8);
  const int parts = bytes / size_of(form.part);
  locals.push_back({form.part, parts});
  const Value leaf = Value::of(tracer.builder.add({Op::local, form.part, {}, locals.size() - 1}));
  const Window window =
      declare(tracer, {leaf, Space::local, "local", -1, granule, granule}, form, count);
  const auto clear = [&](const Value& part) {
    store({window, part, true}, {constant(form.part, 0)});
  };
  constexpr int most_unrolled = 64;
  for (int part = 0; parts <= most_unrolled && part < parts; ++part)
    clear(constant(DType::i32, part));
  if (parts > most_unrolled) loop(0, parts, 1, clear);
  return window;
}

Window constant_window(Form form, const void* values, std::size_t count, Location where) {
  Tracer& tracer = Tracer::current(where);
  std::vector<std::string>& tables = tracer.builder.kernel().tables;
  std::size_t in_use = 0;
  for (const std::string& table : tables) in_use += round_up(table.size(), 16);
  const std::string_view bytes(static_cast<const char*>(values), count * form.bytes);
  // A helper function that declares one may be called many times.
  auto table = std::ranges::find(tables, bytes);
  if (table == tables.end()) {
    bytes_of(tracer, "constant", form, static_cast<std::int64_t>(count), static_cast<int>(in_use),
             most_constant_bytes);
    table = tables.emplace(table, bytes);
  }
  const Value leaf = Value::of(tracer.builder.add(
      {Op::table, form.part, {}, static_cast<std::uint64_t>(table - tables.begin())}));
  return declare(tracer, {leaf, Space::constant, "constant"}, form,
                 static_cast<std::int64_t>(count));
}

Window slice(const Window& window, const Value& first, const Value& count, Location where) {
  Tracer& tracer = Tracer::current(where);
  const TracedArray& array = array_of(tracer, window);
  const Value start = as_index(first);
  Value size = known(count) ? constant(DType::i64, *known(count)) : cast(count, DType::i64);
  if (tracer.checks_bounds) {
    const Value starts_inside = is_below(cast(start, DType::i64), window.size + 1);
    const Value fits =
        starts_inside & is_below(size, window.size - select(starts_inside, start, 0) + 1);
    tracer.report_if(~fits, SiteKind::slice, "", array.name,
                     select(starts_inside, start + min(size, INT64_MAX / 2), start), window.size);
    size = select(fits, size, 0);
  }
  return {window.array, window.form, parts_before(array, window, start), size};
}

Window reinterpret(const Window& window, Form form, Location where) {
  Tracer& tracer = Tracer::current(where);
  const TracedArray& array = array_of(tracer, window);
  const int from = size_of(window.form.part);
  const int to = size_of(form.part);
  const int needed = std::min(form.alignment, 8);
  Value size = cast(cast(window.size * window.form.bytes, DType::u64) / form.bytes, DType::i64);
  if (needed > from) {
    if (tracer.alignment_of(array, constant(DType::i32, 0), from, needed) < needed)
      tracer.refuse("reinterpret: {} is not aligned to {} bytes", array.name, needed);
    const Value is_aligned = (window.offset & (needed / from - 1)) == 0;
    if (tracer.checks_bounds) {
      tracer.report_if(~is_aligned, SiteKind::assertion,
                       fmt::format("reinterpret: the slice of {} is not aligned to {} bytes",
                                   array.name, needed),
                       "", 0, 0);
      size = select(is_aligned, size, 0);
    }
  }
  Value offset = window.offset;
  if (known(offset) != 0 && to != from)
    offset = to > from ? offset >> std::countr_zero<unsigned>(to / from) : offset * (from / to);
  return {window.array, form, offset, size};
}

Place locate(const Window& window, const Value& index, int count, Location where) {
  Tracer& tracer = Tracer::current(where);
  if (count < 1 || count > widest_vector)
    tracer.refuse("{} elements at once; 1 to {} may move together", count, widest_vector);
  const TracedArray& array = array_of(tracer, window);
  const Value position = as_index(index);
  const Value mask = check_index(tracer, array.name, position, count, window.size);
  return {window, parts_before(array, window, position), mask, 0, where};
}

Place locate(const Window& window, const Values& sizes, const Values& strides,
             const Values& indices, Location where) {
  Tracer& tracer = Tracer::current(where);
  const TracedArray& array = array_of(tracer, window);
  if (indices.size() != sizes.size())
    tracer.refuse("{} indices for {}, which has {} axes", indices.size(), array.name, sizes.size());
  Value position = constant(DType::i64, 0);
  Value mask = true;
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    const Value index = as_index(indices[axis]);
    mask = mask & check_index(tracer, fmt::format("axis {} of {}", axis, array.name), index, 1,
                              sizes[axis]);
    position = position + index * strides[axis];
  }
  return {window, parts_before(array, window, position), mask, 0, where};
}

Loaded load(const Place& place, DType type, int count) {
  Tracer& tracer = Tracer::current();
  Loaded loaded{{}, check_races(tracer, place, count * size_of(type), Touch::read)};
  const Array array = Array::of(tracer.arrays[place.window.array].leaf).as(type);
  const int width = vector_width(tracer, place, type, count);
  for (int first = 0; first < count; first += width)
    std::ranges::copy(array.load_vector(index_of(place, type, first), width, place.mask),
                      std::back_inserter(loaded.parts));
  return loaded;
}

void store(const Place& place, const Values& parts) {
  Tracer& tracer = Tracer::current();
  const DType type = parts[0].type();
  const auto count = static_cast<int>(parts.size());
  check_races(tracer, place, count * size_of(type), Touch::write);
  const Array array = Array::of(tracer.arrays[place.window.array].leaf).as(type);
  const int width = vector_width(tracer, place, type, count);
  for (int first = 0; first < count; first += width)
    array.store_vector(index_of(place, type, first), std::span(parts).subspan(first, width),
                       place.mask);
}

Value unpack(const Window& window, const Value& index, int bits, bool is_signed, Location where) {
  const DType type = window.form.part;
  const int in_word = 8 * size_of(type) / bits;
  const Value position = as_index(index);
  const Value word =
      load(locate(window, position >> std::countr_zero<unsigned>(in_word), 1, where), type, 1)
          .parts[0];
  const Value field =
      cast(cast(word, bits_type(type)) >> cast((position & (in_word - 1)) * bits, bits_type(type)),
           DType::i32) &
      ((1 << bits) - 1);
  return is_signed ? (field ^ (1 << (bits - 1))) - (1 << (bits - 1)) : field;
}

}  // namespace kiln::lang
