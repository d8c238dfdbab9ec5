#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <random>
#include <thread>

#include "support/checks.hpp"
#include "support/counting_source.hpp"
#include "support/resources.hpp"

namespace kiln::test {
namespace {

constexpr int thread_count = 8;
constexpr int allocations_per_thread = 1'000'000 / thread_count;

/// A buffer that holds `value` everywhere, in the order of `writer`.
struct Marked {
  Buffer<unsigned> buffer;
  unsigned value;
  const Stream* writer;
};

struct Shared {
  std::vector<Stream> streams;
  std::shared_ptr<CountingSource> source = std::make_shared<CountingSource>();
  /// One allocation in so many is written and checked.
  unsigned written_every = runs_on("opencl") ? 8 : 1;
  std::atomic<int> checks = 0;
  std::atomic<int> wrong = 0;
  std::atomic<int> failures = 0;
  /// Passes buffers between threads.
  std::mutex mutex;
  std::optional<Marked> mailbox;
};

/// How many more of this thread's requests the source refuses. Two in a row defeat the retry.
thread_local int refusals_left = 0;

class Worker {
 public:
  Worker(Shared& shared, unsigned seed) : shared_(shared), random_(seed) {}

  void run() {
    for (int made = 0; made < allocations_per_thread;) {
      refusals_left = one_in(500) ? 1 + static_cast<int>(below(2)) : 0;
      try {
        step();
        ++made;
      } catch (const OutOfMemory&) {
        ++shared_.failures;
      }
    }
    for (const std::optional<Marked>& each : live_) check(each);
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  bool one_in(std::size_t count) { return below(count) == 0; }
  const Stream& any_stream() { return shared_.streams[below(shared_.streams.size())]; }

  Placement any_placement(const Stream& stream) {
    // The pool seldom asks its source, so half of the failures go straight to it.
    if (refusals_left > 0 && one_in(2)) return {stream, shared_.source};
    return {stream, one_in(16) ? MemoryKind::pinned : MemoryKind::device};
  }

  void step() {
    const std::size_t count = 1 + below(one_in(500) ? 100'000 : 300);
    // Changing streams at every step would spend the run on waking threads.
    if (one_in(100)) home_ = &any_stream();
    Buffer<unsigned> buffer(count, uninitialized, any_placement(*home_));
    if (!one_in(shared_.written_every)) return;

    const std::optional<Marked>& other = live_[below(live_.size())];
    const Stream& stream = one_in(32) ? any_stream() : *home_;
    auto value = static_cast<unsigned>(random_());
    if (other && other->buffer.size() >= count) {
      value = other->value;
      if (other->writer != &stream) stream.wait(other->writer->record());
      copy(other->buffer.span().last(count), buffer.span(), stream);
    } else if (one_in(8)) {
      kiln::copy(std::vector(count, value), buffer.span(), stream);
    } else {
      fill(buffer.span(), value, stream);
    }

    std::optional<Marked> dropped = Marked{std::move(buffer), value, &stream};
    live_[below(live_.size())].swap(dropped);
    if (one_in(16)) {
      const std::lock_guard lock(shared_.mutex);
      shared_.mailbox.swap(dropped);
    }
    // The rest are freed with their work still queued, and are checked through their copies.
    if (one_in(4)) check(dropped);
  }

  void check(const std::optional<Marked>& marked) {
    if (!marked) return;
    const std::vector<unsigned> values = marked->buffer.to_vector();
    ++shared_.checks;
    if (values != std::vector(values.size(), marked->value)) ++shared_.wrong;
  }

  Shared& shared_;
  std::mt19937 random_;
  const Stream* home_ = &any_stream();
  std::array<std::optional<Marked>, 16> live_;
};

std::size_t pinned_bytes() {
  const MemoryStats memory = memory_stats(default_device(), MemoryKind::pinned);
  return memory.in_use + memory.cached;
}

TEST(LongStress, ThreadsShareStreamsAndAFailingSource) {
  const std::size_t empty_pool = trimmed_pool_bytes();
  const std::size_t empty_pinned_pool = pinned_bytes();
  Shared shared;
  shared.streams.push_back(current_stream());
  for (int i = 0; i < 3; ++i) shared.streams.emplace_back(default_device());
  shared.source->refuses = [] { return refusals_left-- > 0; };
  {
    const SourceScope scope(shared.source);
    std::vector<std::jthread> threads;
    threads.reserve(thread_count);
    for (unsigned seed = 0; seed < thread_count; ++seed)
      threads.emplace_back([&shared, seed] { Worker(shared, seed).run(); });
  }
  shared.mailbox.reset();

  EXPECT_EQ(shared.wrong, 0);
  EXPECT_GT(shared.checks, 200'000 / static_cast<int>(shared.written_every));
  EXPECT_GT(shared.failures, 100);
  EXPECT_EQ(trimmed_pool_bytes(), empty_pool);
  EXPECT_EQ(pinned_bytes(), empty_pinned_pool);
  EXPECT_EQ(shared.source->live_bytes, 0U);
}

}  // namespace
}  // namespace kiln::test
