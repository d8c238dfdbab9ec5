#pragma once

#include <cstddef>

#include "backend/cuda/driver_api.hpp"

namespace kiln::cuda {

/// From this size on, one core cannot keep up with the bus.
inline constexpr std::size_t parallel_copy_bytes = std::size_t{8} << 20;

/// Copies between pageable memory and the device, in the order of `stream`, and waits. The parts
/// pass through pinned memory, as they do in the driver, but a large copy has several threads.
void copy_staged(const Context& context, CUstream stream, std::byte* host, CUdeviceptr device,
                 std::size_t bytes, bool to_host);

}  // namespace kiln::cuda
