#include "lang/user/definition.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <set>

#include "core/bits.hpp"
#include "core/fail.hpp"
#include "lang/user/tracer.hpp"
#include "runtime/counters.hpp"

namespace kiln {

Dim3 blocks_for(Dim3 threads, Dim3 block) {
  if (std::min({block.x, block.y, block.z}) < 1 || std::min({threads.x, threads.y, threads.z}) < 0)
    fail("blocks_for: {} x {} x {} threads in blocks of {} x {} x {}", threads.x, threads.y,
         threads.z, block.x, block.y, block.z);
  const auto along = [](std::int64_t count, std::int64_t size) {
    return count / size + (count % size != 0 ? 1 : 0);
  };
  return {along(threads.x, block.x), along(threads.y, block.y), along(threads.z, block.z)};
}

namespace lang {
namespace {

using Kind = Argument::Kind;
using Source = Slot::Source;

std::int64_t along(const Dim3& sizes, int axis) {
  return axis == 0 ? sizes.x : (axis == 1 ? sizes.y : sizes.z);
}

std::uint64_t read_bytes(const void* object, int offset, int bytes) {
  std::uint64_t word = 0;
  std::memcpy(&word, static_cast<const std::byte*>(object) + offset, bytes);
  return word;
}

/// The kernel checks each index against its axis, so here the axes are checked against the span.
void check_strided(const std::string& kernel, int position, const Argument& given) {
  const Shape& shape = *given.shape;
  bool fits = shape.rank() == given.strides->rank() &&
              std::ranges::all_of(shape, [](std::int64_t size) { return size >= 0; });
  if (fits && std::ranges::find(shape, 0) != shape.end()) return;
  std::int64_t lowest = given.offset;
  std::int64_t highest = given.offset;
  for (int axis = 0; fits && axis < shape.rank(); ++axis) {
    std::int64_t reach = 0;
    std::int64_t& end = (*given.strides)[axis] < 0 ? lowest : highest;
    fits = !__builtin_mul_overflow(shape[axis] - 1, (*given.strides)[axis], &reach) &&
           !__builtin_add_overflow(end, reach, &end);
  }
  const std::size_t count = given.region.bytes / given.form.bytes;
  if (!fits || lowest < 0 || std::cmp_greater_equal(highest, count)) {
    fail(
        "kernel {}: parameter {}: the shape {} with strides {} from element {} does not fit in a "
        "span of {}",
        kernel, position + 1, shape, *given.strides, given.offset, count);
  }
}

/// Keeps the name for profiles and plans, and warns of a kernel that is traced over and over.
const char* note_trace(const Definition& kernel) {
  constexpr int too_often = 100;
  struct Notes {
    std::mutex mutex;
    std::set<std::string> names;
    std::map<std::tuple<std::string, std::uint32_t, std::string>, int> traces;
  };
  static auto* const notes = new Notes;
  const std::lock_guard lock(notes->mutex);
  if (++notes->traces[{kernel.where.file_name(), kernel.where.line(), kernel.name}] == too_often) {
    fmt::print(stderr,
               "kiln: warning: kernel {} ({}) has been traced {} times; keep the Kernel, and pass "
               "what varies as a Val\n",
               kernel.name, text_of(kernel.where), too_often);
  }
  return notes->names.insert(kernel.name).first->c_str();
}

const Stream& stream_for(const Grid& grid, std::span<const Argument> arguments) {
  for (const Argument& argument : arguments) {
    if (argument.region.block != nullptr) return runtime::stream_for(argument.region);
  }
  return runtime::stream_for(grid.region);
}

}  // namespace

runtime::Address Call::address_of(int position) const {
  const Argument& given = arguments[position];
  return (given.region.block != nullptr ? given.region.block->address : 0) + given.region.offset +
         given.offset * given.form.bytes;
}

int Call::grid_rank() const {
  if (grid.is_indirect)
    return static_cast<int>(std::min<std::size_t>(grid.region.bytes / sizeof(int), 4));
  return grid.sizes.z != 1 ? 3 : (grid.sizes.y != 1 ? 2 : 1);
}

std::uint64_t Variant::word_of(const Slot& slot, const Call& call) const {
  if (slot.source >= Source::grid && slot.source < Source::grid_address) {
    // `n * multiplier >> shift` is `n / size` for any n below 2^31.
    const auto size = static_cast<std::uint64_t>(along(call.grid.sizes, slot.detail));
    const int shift = 31 + static_cast<int>(std::bit_width(size - 1));
    if (slot.source == Source::grid) return size;
    return slot.source == Source::grid_shift ? shift : ceil_div(std::uint64_t{1} << shift, size);
  }
  const auto given = [&]() -> const Argument& { return call.arguments[slot.argument]; };
  switch (slot.source) {
    case Source::part:
      return read_bytes(given().object, slot.detail * size_of(given().form.part),
                        size_of(given().form.part));
    case Source::address: return given().region.bytes > 0 ? call.address_of(slot.argument) : 0;
    case Source::count: return given().region.bytes / given().form.bytes;
    case Source::size: return (*given().shape)[slot.detail];
    case Source::stride: return (*given().strides)[slot.detail];
    case Source::first_site: return first_site;
    case Source::grid_address: return call.grid.region.block->address + call.grid.region.offset;
    default: return 1;
  }
}

std::int64_t Variant::blocks_of(const Call& call) const {
  if (call.grid.is_indirect) return resident_blocks(call.device.target);
  const Dim3& grid = call.grid.sizes;
  std::int64_t blocks = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const std::int64_t size = along(grid, axis);
    blocks = size < 0 || size > INT32_MAX ? INT64_MAX : blocks * size;
    if (blocks > INT32_MAX)
      fail("kernel {}: a grid of {} x {} x {} blocks; it may have 0 to {} in all", name, grid.x,
           grid.y, grid.z, INT32_MAX);
    if (uses_global_index && size * along(call.block, axis) > std::int64_t{INT32_MAX} + 1)
      fail(
          "kernel {}: global_index() is an int, and {} blocks of {} threads overflow it; work out "
          "an int64_t from block_index()",
          name, size, along(call.block, axis));
  }
  if (blocks % cluster_blocks != 0)
    fail("kernel {}: {} blocks do not form clusters of {}", name, blocks, cluster_blocks);
  return blocks;
}

std::int64_t Variant::work_of(std::int64_t blocks) const {
  return blocks * std::min<std::int64_t>(block_work, INT32_MAX);
}

const Variant* Definition::find(std::span<const std::uint64_t> key, const Call& call) const {
  const auto agrees = [&](const Variant::Alignment& alignment) {
    return std::uint64_t{1} << std::countr_zero(call.address_of(alignment.argument) |
                                                alignment.asked) ==
           alignment.found;
  };
  const Variant* variant = newest_.load(std::memory_order_acquire);
  while (variant != nullptr && !(std::ranges::equal(variant->key, key) &&
                                 std::ranges::all_of(variant->alignments, agrees)))
    variant = variant->next;
  return variant;
}

const Variant& Definition::variant_for(const Call& call) {
  thread_local std::vector<std::uint64_t> key;
  key.assign({static_cast<std::uint64_t>(call.device.ordinal),
              static_cast<std::uint64_t>(call.block.x), static_cast<std::uint64_t>(call.block.y),
              static_cast<std::uint64_t>(call.block.z),
              2 * static_cast<std::uint64_t>(call.grid_rank()) + (call.grid.is_indirect ? 1 : 0)});
  for (int position = 0; position < std::ssize(call.arguments); ++position) {
    const Argument& given = call.arguments[position];
    if (given.kind == Kind::constant) key.push_back(read_bytes(given.object, 0, given.form.bytes));
    if (given.kind != Kind::strided) continue;
    check_strided(name, position, given);
    key.push_back(2 * given.shape->rank() + (has_unit_stride(given) ? 1 : 0));
  }
  if (const Variant* known = find(key, call)) return *known;

  auto variant = std::make_unique<Variant>(Variant{key});
  variant->name = note_trace(*this);
  const ir::Kernel kernel = Tracer::trace(*this, call, *variant);
  call.device.require_usable();
  variant->module = call.device.kernels.get({&kernel, 1})[0];
  const std::lock_guard lock(mutex_);
  variant->next = newest_;
  newest_.store(variant.get(), std::memory_order_release);
  return *variants_.emplace_back(std::move(variant));
}

std::shared_ptr<Definition> define(std::string name, const KernelOptions& options, Body body,
                                   Location where) {
  return std::make_shared<Definition>(std::move(name), options, std::move(body), where);
}

const LaunchObserver*& launch_observer() {
  thread_local const LaunchObserver* observer = nullptr;
  return observer;
}

void launch(Definition& kernel, const Stream* stream, const Grid& grid, const Dim3& block,
            std::span<const Argument> arguments) {
  if (stream == nullptr) stream = &stream_for(grid, arguments);
  runtime::Timeline& timeline = stream->timeline();
  const Call call{timeline.device, grid, block, arguments};
  const auto for_each_block = [&](const auto& visit) {
    if (grid.region.block != nullptr) visit(*grid.region.block, false);
    for (const Argument& given : arguments) {
      if (given.region.block != nullptr) visit(*given.region.block, given.writes);
    }
  };
  for_each_block([&](const runtime::Block& memory, bool) {
    if (&memory.device != &call.device)
      fail("kernel {}: a span is on {}, and the launch on {}; copy it there", kernel.name,
           memory.device.info.id, call.device.info.id);
  });
  const Variant& variant = kernel.variant_for(call);
  const std::int64_t blocks = variant.blocks_of(call);
  if (const LaunchObserver* observer = launch_observer())
    return (*observer)(variant, call, *stream);
  if (blocks == 0) return;

  for_each_block([&](runtime::Block& memory, bool writes) {
    memory.use(timeline, writes ? runtime::Access::write : runtime::Access::read);
  });
  runtime::LogPage* log = variant.reports ? &timeline.log.page() : nullptr;
  thread_local std::vector<std::uint64_t> words;
  words.clear();
  for (const Slot& slot : variant.slots) {
    if (slot.source == Source::fault || slot.source == Source::prints) {
      words.push_back(slot.source == Source::fault ? log->fault_address() : log->print_address());
    } else {
      words.push_back(variant.word_of(slot, call));
    }
  }
  const auto printing =
      variant.prints ? std::unique_lock(log->mutex) : std::unique_lock<std::mutex>();
  timeline.queue().launch({variant.module, blocks, variant.work_of(blocks), words, variant.name});
  if (log != nullptr) timeline.log.note_launch();
  runtime::count(runtime::counters().kernels_launched);
}

}  // namespace lang
}  // namespace kiln
