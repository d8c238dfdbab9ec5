#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "runtime/kernel_cache.hpp"
#include "runtime/pool.hpp"

namespace kiln::runtime {

inline constexpr int max_open_devices = 256;

/// What a `Device` refers to. It lives until the process ends.
class DeviceContext {
 public:
  DeviceContext(int position, DeviceInfo device_info, std::unique_ptr<Driver> device_driver);

  Pool& pool(MemoryKind kind = MemoryKind::device) {
    return pools_[static_cast<std::size_t>(kind)];
  }
  /// Gives back all that is cached, of every kind.
  void trim();

  /// False in a forked child, unless it is the CPU.
  bool is_usable() const;
  /// Throws unless this thread may call the driver.
  void require_usable() const;

  /// Below `max_open_devices`, for tables that higher layers keep.
  const int ordinal;
  const DeviceInfo info;
  const std::unique_ptr<Driver> driver;
  const ir::Target target;
  /// The default stream.
  const Stream stream;
  RetiredBlocks retired;
  OrphanLogs orphan_logs;
  KernelCache kernels;

 private:
  const int generation_;
  std::array<Pool, 3> pools_;
};

/// The device of the caller's context or, if that is null, of their queue.
Device adopt_device(std::string_view backend, void* context, void* queue);

}  // namespace kiln::runtime
