#include "backend/cuda/staging.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "core/bits.hpp"

namespace kiln::cuda {
namespace {

constexpr std::size_t slot_bytes = std::size_t{1} << 20;

/// One thread's two slots: the host works on one while the device works on the other.
struct Lane {
  explicit Lane(const Context& context) {
    const Current cuda(context);
    void* memory = nullptr;
    cuda->check(cuda->cuMemHostAlloc(&memory, 2 * slot_bytes, 0), "allocating pinned memory");
    slots = static_cast<std::byte*>(memory);
    for (CUevent& event : events)
      cuda->check(cuda->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "creating an event");
  }

  std::byte* slots = nullptr;
  std::array<CUevent, 2> events{};
};

/// Lanes are kept for the life of the process: as many as have ever been in use at once.
std::shared_ptr<Lane> borrow_lane(const Context& context) {
  static auto* const spare = new std::multimap<const Context*, Lane*>;
  static constinit std::mutex mutex;
  std::unique_lock lock(mutex);
  const auto found = spare->extract(&context);
  lock.unlock();
  return {found ? found.mapped() : new Lane(context), [&context](Lane* lane) {
            const std::lock_guard returning(mutex);
            spare->emplace(&context, lane);
          }};
}

void copy_in_lane(const Context& context, CUstream stream, std::byte* host, CUdeviceptr device,
                  std::size_t bytes, bool to_host) {
  const std::shared_ptr<Lane> lane = borrow_lane(context);
  const Current cuda(context);
  const std::size_t step = std::clamp(round_up(bytes / 8, 4096), slot_bytes / 16, slot_bytes);
  const std::size_t parts = ceil_div(bytes, step);
  const auto slot = [&](std::size_t part) { return lane->slots + part % 2 * slot_bytes; };
  const auto length = [&](std::size_t part) { return std::min(step, bytes - part * step); };
  // Each turn starts one part, and finishes the one before it.
  for (std::size_t part = 0; part <= parts; ++part) {
    if (part < parts) {
      if (!to_host) std::memcpy(slot(part), host + part * step, length(part));
      cuda->check(
          to_host ? cuda->cuMemcpyDtoHAsync(slot(part), device + part * step, length(part), stream)
                  : cuda->cuMemcpyHtoDAsync(device + part * step, slot(part), length(part), stream),
          "copying");
      if (parts > 1)
        cuda->check(cuda->cuEventRecord(lane->events.at(part % 2), stream), "recording an event");
    }
    if (part == 0) continue;
    cuda->check(parts > 1 ? cuda->cuEventSynchronize(lane->events.at((part - 1) % 2))
                          : cuda->cuStreamSynchronize(stream),
                "waiting for a copy");
    if (to_host) std::memcpy(host + (part - 1) * step, slot(part - 1), length(part - 1));
  }
}

}  // namespace

void copy_staged(const Context& context, CUstream stream, std::byte* host, CUdeviceptr device,
                 std::size_t bytes, bool to_host) {
  const std::size_t lanes =
      bytes < parallel_copy_bytes ? 1 : std::clamp(std::thread::hardware_concurrency() / 2, 1U, 4U);
  const std::size_t share = std::min(round_up(ceil_div(bytes, lanes), 4096), bytes);
  std::vector<std::future<void>> others;
  for (std::size_t first = share; first < bytes; first += share) {
    others.push_back(std::async(std::launch::async, copy_in_lane, std::cref(context), stream,
                                host + first, device + first, std::min(share, bytes - first),
                                to_host));
  }
  copy_in_lane(context, stream, host, device, share, to_host);
  for (std::future<void>& other : others) other.get();
}

}  // namespace kiln::cuda
