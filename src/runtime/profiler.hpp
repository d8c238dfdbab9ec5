#pragma once

#include <memory>

#include "runtime/backend.hpp"

namespace kiln::runtime {

/// `queue` itself or, under `KILN_PROFILE`, a queue that times the work that it passes on, for a
/// report at exit. A device's first queue must be idle. Throws if the trace cannot be written.
std::unique_ptr<Queue> with_profiling(const DeviceInfo& device, std::unique_ptr<Queue> queue);

}  // namespace kiln::runtime
