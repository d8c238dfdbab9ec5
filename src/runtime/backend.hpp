#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "codegen/codegen.hpp"
#include "ir/kernel.hpp"
#include "ir/target.hpp"
#include "kiln/runtime/device.hpp"

// All that a back end implements. Any thread may call any of it.
namespace kiln::runtime {

/// A place in a device's memory. Adding bytes moves within an allocation; zero is no place.
using Address = std::uint64_t;

/// A kernel that is ready to launch.
class Module {
 public:
  virtual ~Module() = default;
};

struct Launch {
  const Module* module = nullptr;
  std::int64_t blocks = 0;
  /// Roughly the elementary operations in all, so that the CPU can keep a small launch on one
  /// thread.
  std::int64_t work = 0;
  /// One word for each parameter.
  std::span<const std::uint64_t> arguments;
};

/// The arguments of the vendor's product, as words: row-major `c[batch, m, n]` from two factors
/// that are each contiguous along the depth or along their lines. The launch's grid means nothing.
struct BlasArguments {
  static constexpr std::int64_t workspace_bytes = 32 << 20;

  struct Factor {
    Address address;
    std::uint64_t runs_along_depth;
    std::uint64_t pitch;
    std::uint64_t batch_stride;
  };

  Factor a;
  Factor b;
  Address c;
  Address workspace;
  std::uint64_t type;
  std::uint64_t batch;
  std::uint64_t m;
  std::uint64_t n;
  std::uint64_t depth;
};

/// A point in a queue.
class Marker {
 public:
  virtual ~Marker() = default;
  virtual bool is_done() = 0;
  virtual void synchronize() = 0;
};

/// What a back end keeps between runs of one sequence of kernels, to launch it faster.
class Recording {
 public:
  virtual ~Recording() = default;
};

class Queue {
 public:
  virtual ~Queue() = default;

  /// `from` may be reused when this returns.
  virtual void upload(const void* from, Address to, std::size_t bytes) = 0;
  /// Waits for the bytes.
  virtual void download(Address from, void* to, std::size_t bytes) = 0;
  virtual void copy(Address from, Address to, std::size_t bytes) = 0;
  virtual void zero(Address to, std::size_t bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  /// Prepares to replay these modules in this order. Null if a plain list is as fast.
  virtual std::unique_ptr<Recording> record_launches(std::span<const Launch> /*launches*/) {
    return nullptr;
  }
  /// Launches the recorded modules, with whatever grids and arguments `launches` now has.
  virtual void replay(Recording* /*recording*/, std::span<const Launch> launches) {
    for (const Launch& each : launches) launch(each);
  }
  virtual std::shared_ptr<Marker> mark() = 0;
  /// `marker` belongs to the same device.
  virtual void wait(Marker& marker) = 0;
  virtual void synchronize() = 0;
};

/// One open device.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual ir::Target target() const = 0;
  /// Aligned to at least 64 bytes. Zero if the device is full.
  virtual Address allocate(std::size_t bytes) = 0;
  /// Called only when no queued work uses the memory.
  virtual void free(Address address) = 0;
  virtual std::shared_ptr<Queue> create_queue() = 0;

  /// All that a binary depends on but its source: the compiler's version, options and target.
  virtual std::string compiler_identity() const = 0;
  virtual std::string compile(const std::string& source) = 0;
  virtual std::unique_ptr<Module> load(const std::string& binary, const ir::Kernel& kernel,
                                       const codegen::Source& source) = 0;
  /// Opens the vendor's library, or throws a `DeviceError`. The module takes `BlasArguments`.
  virtual const Module* blas() { return nullptr; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// At least one device; `id` is left for the caller to fill in.
  virtual std::vector<DeviceInfo> devices() const = 0;
  virtual std::unique_ptr<Driver> open(int index) = 0;
};

// Each opens its libraries, or throws a `DeviceError` that says what to install.
std::unique_ptr<Backend> open_cpu_backend();
std::unique_ptr<Backend> open_cuda_backend();
std::unique_ptr<Backend> open_opencl_backend();

}  // namespace kiln::runtime
