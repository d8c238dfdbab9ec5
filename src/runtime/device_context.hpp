#pragma once

#include <memory>

#include "runtime/backend.hpp"
#include "runtime/kernel_cache.hpp"
#include "runtime/pool.hpp"

namespace kiln::runtime {

inline constexpr int max_open_devices = 256;

/// What a `Device` refers to. It lives until the process ends.
class DeviceContext {
 public:
  DeviceContext(int position, DeviceInfo device_info, std::unique_ptr<Driver> device_driver)
      : ordinal(position),
        info(std::move(device_info)),
        driver(std::move(device_driver)),
        target(driver->target()),
        queue(driver->create_queue()),
        pool(*driver, queue, info),
        kernels(*driver) {}

  /// Below `max_open_devices`, for tables that higher layers keep.
  const int ordinal;
  const DeviceInfo info;
  const std::unique_ptr<Driver> driver;
  const ir::Target target;
  /// The default stream.
  const std::shared_ptr<Queue> queue;
  Pool pool;
  KernelCache kernels;
};

}  // namespace kiln::runtime
