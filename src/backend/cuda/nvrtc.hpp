#pragma once

#include <string>

namespace kiln::cuda {

// These need no GPU. They open NVRTC on first use, or throw a `DeviceError` that says what to
// install.

/// As in `NVRTC 13.0`.
std::string nvrtc_version();

std::string nvrtc_identity(int compute_capability);

std::string compile_to_cubin(const std::string& source, int compute_capability);
std::string compile_to_ptx(const std::string& source, int compute_capability);

}  // namespace kiln::cuda
