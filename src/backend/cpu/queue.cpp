#include "backend/cpu/queue.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>

#include "backend/cpu/workers.hpp"
#include "core/bits.hpp"
#include "core/fail.hpp"
#include "core/fork.hpp"
#include "core/serial_thread.hpp"
#include "runtime/host_work.hpp"

namespace kiln::cpu {
namespace {

using runtime::Address;

/// Below these, handing work to another core costs more than it saves.
constexpr std::int64_t parallel_work = 100'000;
constexpr std::size_t small_bytes = 64 << 10;

std::byte* pointer_to(Address address) { return std::bit_cast<std::byte*>(address); }

void run_blocks(const void* context, std::int64_t first, std::int64_t last) {
  struct alignas(64) Line {
    std::array<char, 64> bytes;
  };
  thread_local std::vector<Line> scratch;
  const auto& launch = *static_cast<const runtime::Launch*>(context);
  const auto& module = static_cast<const CpuModule&>(*launch.module);
  const std::size_t shared_lines = ceil_div(module.shared_bytes, sizeof(Line));
  const std::size_t lines = shared_lines + ceil_div(module.spill_bytes, sizeof(Line));
  if (scratch.size() < lines) scratch.resize(lines);
  module.entry(launch.arguments.data(), scratch.data(), scratch.data() + shared_lines,
               static_cast<int>(first), static_cast<int>(last));
}

void run(const runtime::Launch& launch) {
  if (launch.blocks == 1 || launch.work < parallel_work)
    return run_blocks(&launch, 0, launch.blocks);
  Workers::instance().run({run_blocks, &launch, launch.blocks});
}

class CpuMarker final : public runtime::Marker {
 public:
  void reach() {
    time_ = std::chrono::steady_clock::now();
    is_reached_ = true;
    is_reached_.notify_all();
  }

  bool is_done() override { return is_reached_; }
  void synchronize() override {
    if (!is_reached_ && generation_ != fork_generation())
      fail<DeviceError>(
          "an event was unfinished when the process forked; synchronize before forking");
    is_reached_.wait(false);
  }
  double seconds_since(Marker& earlier) override {
    return std::chrono::duration<double>(time_ - static_cast<CpuMarker&>(earlier).time_).count();
  }

 private:
  std::atomic<bool> is_reached_ = false;
  std::chrono::steady_clock::time_point time_;
  int generation_ = fork_generation();
};

class CpuQueue final : public runtime::Queue {
 public:
  explicit CpuQueue(bool is_eager) : is_eager_(is_eager) {}

  void upload(const void* from, Address to, std::size_t bytes) override {
    const auto* values = static_cast<const std::byte*>(from);
    if (bytes <= small_bytes && !thread_.is_idle()) {
      return thread_.push([to, kept = std::vector(values, values + bytes)] {
        std::ranges::copy(kept, pointer_to(to));
      });
    }
    thread_.drain();
    std::memcpy(pointer_to(to), from, bytes);
  }

  void download(Address from, void* to, std::size_t bytes) override {
    thread_.drain();
    std::memcpy(to, pointer_to(from), bytes);
  }

  void copy(Address from, Address to, std::size_t bytes) override {
    submit(bytes <= small_bytes, [=] { std::memcpy(pointer_to(to), pointer_to(from), bytes); });
  }

  void fill(Address to, std::size_t bytes, std::uint32_t pattern, int pattern_bytes) override {
    submit(bytes <= small_bytes,
           [=] { runtime::fill_on_host(pointer_to(to), bytes, pattern, pattern_bytes); });
  }

  void prefetch(Address /*address*/, std::size_t /*bytes*/, bool /*to_host*/) override {}

  void call(runtime::HostCall call) override {
    thread_.push([call] { call.function(call.context); });
  }

  void launch(const runtime::Launch& launch) override {
    if (runs_here(launch.work < parallel_work)) return run(launch);
    thread_.push([owned = runtime::OwnedLaunch(launch)] { run(owned.get()); });
  }

  std::shared_ptr<runtime::Marker> mark(bool /*is_timed*/) override {
    auto marker = std::make_shared<CpuMarker>();
    submit(true, [marker] { marker->reach(); });
    return marker;
  }

  void wait(const std::shared_ptr<runtime::Marker>& marker) override {
    if (!marker->is_done()) thread_.push([marker] { runtime::await_quietly(*marker); });
  }

  void synchronize() override { thread_.drain(); }
  bool is_idle() override { return thread_.is_idle(); }

 private:
  bool runs_here(bool is_small) { return (is_small || is_eager_) && thread_.is_idle(); }

  template <class Task>
  void submit(bool is_small, Task task) {
    runs_here(is_small) ? task() : thread_.push(std::move(task));
  }

  bool is_eager_;
  SerialThread thread_;
};

}  // namespace

std::unique_ptr<runtime::Queue> make_queue(bool is_eager) {
  return std::make_unique<CpuQueue>(is_eager);
}

}  // namespace kiln::cpu
