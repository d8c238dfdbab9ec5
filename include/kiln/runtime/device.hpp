#pragma once

#include <cstddef>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

namespace runtime {
class DeviceContext;
}

struct DeviceInfo {
  std::string id;      ///< What `Device` and `KILN_DEVICE` take, such as `cuda:0`.
  std::string name;    ///< The maker's name for it.
  std::string driver;  ///< The driver and the compiler, with their versions.
  bool is_gpu = false;
  std::size_t memory_bytes = 0;
  int compute_units = 0;  ///< Multiprocessors, or CPU threads.
  int subgroup_size = 0;
  int max_block_threads = 0;
  std::size_t shared_memory_bytes = 0;  ///< Per block.
  bool has_f64 = false;
  bool has_unified_memory = false;
};

struct BackendInfo {
  std::string name;  ///< `cuda`, `opencl` or `cpu`.
  std::vector<DeviceInfo> devices;
  std::string unavailable;  ///< With no devices: why, and what to install.
};

/// Every back end, with its devices or the reason that it has none. Never throws for a missing one.
std::vector<BackendInfo> backends();

/// The devices of all back ends.
std::vector<DeviceInfo> devices();

/// An open device. Copies are cheap and refer to the same device, which stays open until exit.
class Device {
 public:
  /// Opens `cpu`, `cuda:N` or `opencl:N` (`:0` may be left out), or throws `DeviceError`.
  explicit Device(std::string_view id);
  explicit Device(runtime::DeviceContext& context) : context_(&context) {}

  const DeviceInfo& info() const;
  const std::string& id() const { return info().id; }
  runtime::DeviceContext& context() const { return *context_; }

  friend bool operator==(Device a, Device b) = default;

 private:
  runtime::DeviceContext* context_;
};

std::ostream& operator<<(std::ostream& out, Device device);

/// Where new tensors and containers go: this thread's innermost `DeviceScope` or `StreamScope`,
/// else the last `set_default_device`, else `KILN_DEVICE`, else the best one present (CUDA, an
/// OpenCL GPU, the CPU, then any other OpenCL device).
Device default_device();
void set_default_device(Device device);

/// Waits for this thread's current stream on every open device.
void synchronize();

}  // namespace kiln
