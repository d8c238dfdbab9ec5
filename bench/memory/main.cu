// Kiln's pool and copies against the CUDA runtime's own, side by side on cuda:0.
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <kiln/runtime.hpp>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/random_data.hpp"
#include "common/timing.hpp"

namespace {

using Bytes = kiln::Buffer<std::byte>;
using Word = std::uint64_t;

constexpr std::size_t kib = 1 << 10;
constexpr std::size_t mib = 1 << 20;

constexpr double allocation_target = 2;
constexpr double pinned_target = 0.95;
constexpr double pageable_target = 1;
constexpr double footprint_target = 1.25;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

std::string describe(std::size_t bytes) {
  return bytes >= mib ? std::to_string(bytes / mib) + " MiB" : std::to_string(bytes / kib) + " KiB";
}

const char* verdict(bool is_met) { return is_met ? "met" : "MISSED"; }

/// Prints a row. The two take turns, so that a drifting clock or a stall favours neither.
template <class Ours, class Theirs>
void compare(const std::string& name, double target, Ours ours, Theirs theirs) {
  constexpr int turns = 3;
  constexpr double budget_seconds = 0.05;
  const auto wait = [] { check(cudaDeviceSynchronize()); };
  std::array<double, turns> our_times{};
  std::array<double, turns> their_times{};
  for (int turn = 0; turn < turns; ++turn) {
    our_times[turn] = bench::seconds_per_call(ours, wait, budget_seconds);
    their_times[turn] = bench::seconds_per_call(theirs, wait, budget_seconds);
  }
  std::ranges::sort(our_times);
  std::ranges::sort(their_times);
  const double our_time = our_times[turns / 2];
  const double their_time = their_times[turns / 2];
  const double speed = their_time / our_time;
  std::printf("| %s | %.3f | %.3f | %.3fx | %gx | %s |\n", name.c_str(), our_time * 1e6,
              their_time * 1e6, speed, target, verdict(speed >= target));
  std::fflush(stdout);
}

/// Frees what a slot holds, and allocates `bytes` in its place.
struct Step {
  std::size_t slot;
  std::size_t bytes;
};

/// Sizes from 256 bytes to `largest`, each octave as likely as any other.
std::vector<Step> mixed_steps(std::size_t count, std::size_t slots, std::size_t largest) {
  constexpr double smallest = 256;
  constexpr std::size_t resolution = 1 << 20;
  bench::RandomData random(1);
  std::vector<Step> steps(count);
  for (Step& step : steps) {
    const double share = static_cast<double>(random.below(resolution)) / resolution;
    step.bytes = static_cast<std::size_t>(smallest * std::pow(largest / smallest, share));
    step.slot = random.below(slots);
  }
  return steps;
}

/// Otherwise CUDA's pool gives its memory back at every synchronisation.
void keep_cuda_pool() {
  cudaMemPool_t pool = nullptr;
  std::uint64_t threshold = UINT64_MAX;
  check(cudaDeviceGetDefaultMemPool(&pool, 0));
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
}

/// `allocate` makes a buffer on `stream`, in the way that a user of that stream would write it.
template <class Allocate>
void compare_allocation(const std::string& where, const kiln::Stream& stream, Allocate allocate) {
  const cudaStream_t native = kiln::cuda_stream(stream);
  compare(
      "Allocate and free 1 MiB, " + where, allocation_target, [&] { allocate(mib); },
      [&] {
        void* memory = nullptr;
        check(cudaMallocAsync(&memory, mib, native));
        check(cudaFreeAsync(memory, native));
      });

  constexpr std::size_t live = 16;
  constexpr std::size_t step_count = 4096;
  const std::vector<Step> steps = mixed_steps(step_count, live, 16 * mib);
  std::array<std::optional<Bytes>, live> buffers;
  std::array<void*, live> pointers{};
  std::size_t our_steps = 0;
  std::size_t their_steps = 0;
  const auto ours = [&] {
    const Step& step = steps[our_steps++ % step_count];
    buffers[step.slot].reset();
    buffers[step.slot] = allocate(step.bytes);
  };
  const auto theirs = [&] {
    const Step& step = steps[their_steps++ % step_count];
    if (pointers[step.slot] != nullptr) check(cudaFreeAsync(pointers[step.slot], native));
    check(cudaMallocAsync(&pointers[step.slot], step.bytes, native));
  };
  // Both pools grow before they are timed.
  for (std::size_t i = 0; i < 2 * step_count; ++i) {
    ours();
    theirs();
  }
  compare("Allocate and free 256 B to 16 MiB, 16 live, " + where, allocation_target, ours, theirs);
  for (void* pointer : pointers) check(cudaFreeAsync(pointer, native));
}

/// Both sides copy between the same addresses, since placement alone can change the speed.
void compare_copies(std::size_t bytes, const kiln::Stream& stream) {
  const std::size_t count = bytes / sizeof(Word);
  kiln::Buffer<Word> device(count, stream);
  kiln::Buffer<Word> pinned(count, {stream, kiln::MemoryKind::pinned});
  std::vector<Word> pageable(count);
  Word* const on_device = kiln::device_pointer(device.span(), stream);
  const std::span<Word> on_host = pinned.span().on_host();
  const cudaStream_t native = kiln::cuda_stream(stream);

  // Kiln's copy is checked first, on fresh values that CUDA puts in place and reads back.
  bench::RandomData random(bytes);
  std::vector<Word> expected(count);
  std::vector<Word> found(count);
  const auto run = [&](const std::string& name, double target, Word* from, Word* to, auto ours,
                       auto theirs) {
    for (Word& word : expected) word = random.next();
    check(cudaMemcpy(from, expected.data(), bytes, cudaMemcpyDefault));
    check(cudaDeviceSynchronize());
    ours();
    stream.synchronize();
    check(cudaMemcpy(found.data(), to, bytes, cudaMemcpyDefault));
    const std::string row = name + ", " + describe(bytes);
    if (found != expected) throw std::runtime_error(row + ": the copy differs from its source");
    compare(row, target, ours, theirs);
  };

  run(
      "Pinned to device", pinned_target, on_host.data(), on_device,
      [&] { kiln::copy(pinned.span(), device.span(), stream); },
      [&] {
        check(cudaMemcpyAsync(on_device, on_host.data(), bytes, cudaMemcpyHostToDevice, native));
      });
  run(
      "Device to pinned", pinned_target, on_device, on_host.data(),
      [&] { kiln::copy(device.span(), pinned.span(), stream); },
      [&] {
        check(cudaMemcpyAsync(on_host.data(), on_device, bytes, cudaMemcpyDeviceToHost, native));
      });
  // The form with a stream promises what cudaMemcpy does: the host's memory is free on return.
  run(
      "Pageable to device", pageable_target, pageable.data(), on_device,
      [&] { kiln::copy(pageable, device.span(), stream); },
      [&] { check(cudaMemcpy(on_device, pageable.data(), bytes, cudaMemcpyHostToDevice)); });
  run(
      "Device to pageable", pageable_target, on_device, pageable.data(),
      [&] { kiln::copy(device.span(), pageable, stream); },
      [&] { check(cudaMemcpy(pageable.data(), on_device, bytes, cudaMemcpyDeviceToHost)); });
}

/// Sees every byte that the pool holds, without the driver query that `memory_stats` makes.
struct MeteredSource final : kiln::MemorySource {
  void* allocate(std::size_t bytes) override {
    void* memory = system->allocate(bytes);
    if (memory == nullptr) return nullptr;
    held += bytes;
    most_held = std::max(most_held, held);
    ++allocations;
    return memory;
  }
  void deallocate(void* memory, std::size_t bytes) noexcept override {
    system->deallocate(memory, bytes);
    held -= bytes;
  }

  std::shared_ptr<kiln::MemorySource> system = kiln::system_memory_source();
  std::size_t held = 0;
  std::size_t most_held = 0;
  std::size_t allocations = 0;
};

void measure_footprint(std::size_t live, std::size_t largest) {
  constexpr std::size_t step_count = 200'000;
  const auto source = std::make_shared<MeteredSource>();
  kiln::set_memory_source(source);
  kiln::reset_peak_memory();
  std::vector<std::optional<Bytes>> buffers(live);
  for (const Step& step : mixed_steps(step_count, live, largest)) {
    buffers[step.slot].reset();
    buffers[step.slot].emplace(step.bytes, kiln::uninitialized);
  }

  const kiln::MemoryStats stats = kiln::memory_stats();
  if (stats.in_use + stats.cached != source->held)
    throw std::runtime_error("the pool's statistics differ from what it took from its source");
  const double ratio = static_cast<double>(source->most_held) / stats.peak;
  std::printf("| %zu of 256 B to %s, %zu live | %zu | %.1f | %.1f | %.3fx | %gx | %s |\n",
              step_count, describe(largest).c_str(), live, source->allocations,
              static_cast<double>(source->most_held) / mib, static_cast<double>(stats.peak) / mib,
              ratio, footprint_target, verdict(ratio <= footprint_target));
}

void run_all() {
  const kiln::Device device("cuda:0");
  kiln::set_default_device(device);
  check(cudaSetDevice(0));
  keep_cuda_pool();
  const kiln::Stream created(device);

  std::printf("%s, %s\n\n", device.info().name.c_str(), device.info().driver.c_str());
  std::puts("| Case | Kiln (us) | CUDA (us) | Speed | At least | Result |");
  std::puts("|---|--:|--:|--:|--:|---|");
  compare_allocation("default stream", kiln::current_stream(),
                     [](std::size_t bytes) { return Bytes(bytes, kiln::uninitialized); });
  compare_allocation("created stream", created,
                     [&](std::size_t bytes) { return Bytes(bytes, kiln::uninitialized, created); });
  for (const std::size_t bytes : {4 * kib, mib, 256 * mib}) compare_copies(bytes, created);

  std::puts(
      "\n| Allocations | From the driver | Most held (MiB) | Peak in use (MiB) | Ratio | At most | "
      "Result |");
  std::puts("|---|--:|--:|--:|--:|--:|---|");
  measure_footprint(16, 16 * mib);
  measure_footprint(64, 64 * mib);
  measure_footprint(1024, 16 * mib);
}

}  // namespace

int main() {
  try {
    run_all();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kiln-memory-bench: %s\n", error.what());
    return 1;
  }
}
