// Each byte of shared memory has two tags, for its last write and its last read: the number of
// barriers passed by then, whether it was atomic, and the thread. Two threads that touch a byte
// with no barrier between them, not both to read or both atomically, race.
#include "core/bits.hpp"
#include "lang/user/tracer.hpp"

namespace kiln::lang {
namespace {

using ir::Op;

constexpr int many_threads = 1024;
constexpr int atomic_flag = 2 * many_threads;
constexpr int epoch_shift = 12;

Array tags_of(Tracer& tracer) {
  if (!tracer.tags.is_literal()) return Array::of(tracer.tags);
  tracer.tags = Value::of(tracer.builder.add({Op::shared, DType::i64}));
  // They go after the kernel's own arrays, whose size is not known yet.
  tracer.before_body([&tracer] {
    ir::Kernel& kernel = tracer.builder.kernel();
    const int bytes = round_up(kernel.shared_bytes, 64);
    kernel.instructions[tracer.tags.id()].immediate = bytes;
    kernel.shared_bytes = bytes + 2 * bytes * static_cast<int>(sizeof(std::int64_t));
    loop(thread_index(), 2 * bytes, kernel.block_threads,
         [&](const Value& tag) { Array::of(tracer.tags).store(tag, 0); });
    barrier();
  });
  return Array::of(tracer.tags);
}

void check_byte(Tracer& tracer, const TracedArray& array, const Value& byte, Touch touch) {
  const Array tags = tags_of(tracer);
  const Value writes =
      2 * (byte + static_cast<int>(tracer.builder.kernel()[array.leaf.id()].immediate));
  const Value reads = writes + 1;
  const Value now = read(tracer.epoch) << epoch_shift;
  const Value mine = now + thread_index();
  const auto is_others = [&](const Value& tag) {
    return (tag >= now) & ((tag & ~atomic_flag) != mine);
  };
  const auto report = [&](const Value& failed, const char* problem) {
    tracer.report_if(failed, runtime::Site::Kind::shared_memory, problem, array.name, byte, 0);
  };
  constexpr const char* race = "threads race, with no barrier between them,";
  const Value last_write = tags.load(writes);
  const Value last_read = tags.load(reads);
  // The lanes of a subgroup act at once, so they find each other by looking again.
  if (touch == Touch::read) {
    tags.store(reads, select(is_others(last_read), now + many_threads, mine));
    tags.store(reads, now + many_threads, tags.load(reads) != mine);
    report(is_others(last_write), race);
  } else if (touch == Touch::atomic) {
    // A plain write keeps its tag, since later atomics of other threads still race with it.
    const Value follows_plain = (last_write >= now) & ((last_write & atomic_flag) == 0);
    const Value of_many = now + (atomic_flag + many_threads);
    const Value tag = select(is_others(last_write), of_many, mine + atomic_flag);
    tags.store(writes, tag, ~follows_plain);
    tags.store(writes, of_many, ~follows_plain & (tags.load(writes) != tag));
    report((follows_plain & is_others(last_write)) | is_others(last_read), race);
  } else {
    tags.store(writes, mine);
    report(is_others(last_write) | is_others(last_read) | (tags.load(writes) != mine), race);
  }
  if (touch != Touch::write)
    report(last_write == 0, "a read of shared memory that no thread has written");
}

}  // namespace

ir::Id check_races(Tracer& tracer, const Place& place, int bytes, Touch touch) {
  const TracedArray array = tracer.arrays[place.window.array];
  if (!tracer.checks_races || array.space != TracedArray::Space::shared) return -1;
  const Value is_wanted = constant(DType::boolean, true);
  if_then(is_wanted & place.mask, [&] {
    const Value first = cast(index_of(place, DType::u8), DType::i32);
    loop(0, bytes, 1, [&](const Value& byte) { check_byte(tracer, array, first + byte, touch); });
  });
  return is_wanted.id();
}

void discard(const Loaded& loaded) {
  if (loaded.check >= 0) Builder::current().kernel().instructions[loaded.check].immediate = 0;
}

}  // namespace kiln::lang
