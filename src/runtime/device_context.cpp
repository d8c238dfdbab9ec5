#include "runtime/device_context.hpp"

#include "core/fail.hpp"
#include "core/fork.hpp"

namespace kiln::runtime {

DeviceContext::DeviceContext(int position, DeviceInfo device_info,
                             std::unique_ptr<Driver> device_driver)
    : ordinal(position),
      info(std::move(device_info)),
      driver(std::move(device_driver)),
      target(driver->target()),
      stream(Timeline::open(*this, driver->create_default_queue())),
      kernels(*driver),
      generation_(fork_generation()),
      pools_{{{*this, MemoryKind::device},
              {*this, MemoryKind::pinned},
              {*this, MemoryKind::unified}}} {}

void DeviceContext::trim() {
  require_usable();
  retired.collect(true);
  for (Pool& each : pools_) each.trim();
}

bool DeviceContext::is_usable() const {
  return target.is_cpu() || generation_ == fork_generation();
}

void DeviceContext::require_usable() const {
  if (CallbackErrors::is_in_callback())
    fail("a stream's callback used {}, which could deadlock; hand that work to another thread",
         info.id);
  if (!is_usable()) {
    fail<DeviceError>(
        "{} was opened before a fork, and its driver does not survive one; fork first, or use the "
        "CPU",
        info.id);
  }
}

}  // namespace kiln::runtime
