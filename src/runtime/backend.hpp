#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/codegen.hpp"
#include "core/hash.hpp"
#include "ir/kernel.hpp"
#include "ir/target.hpp"
#include "kiln/runtime/interop.hpp"

// All that a back end implements. Any thread may call any of it.
namespace kiln::runtime {

/// A place in a device's memory. Adding bytes moves within an allocation; zero is no place.
using Address = std::uint64_t;

/// A kernel that is ready to launch.
class Module {
 public:
  virtual ~Module() = default;

  /// Of the first kernel that had this source.
  std::string name;
  /// Of its source, the compiler and the target.
  Digest key;
};

struct Launch {
  const Module* module = nullptr;
  std::int64_t blocks = 0;
  /// Roughly the elementary operations in all, so that the CPU can keep a small launch on one
  /// thread.
  std::int64_t work = 0;
  /// One word for each parameter.
  std::span<const std::uint64_t> arguments;
  /// For a profile, if not the module's. It lives until exit.
  const char* name = nullptr;
};

/// A launch that keeps its arguments, to run later.
class OwnedLaunch {
 public:
  explicit OwnedLaunch(const Launch& launch)
      : launch_(launch), arguments_(launch.arguments.begin(), launch.arguments.end()) {}

  Launch get() const {
    Launch launch = launch_;
    launch.arguments = arguments_;
    return launch;
  }

 private:
  Launch launch_;
  std::vector<std::uint64_t> arguments_;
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
  /// Both are timed, done, and of one device.
  virtual double seconds_since(Marker& earlier) = 0;
};

class Queue;

/// What a capturing queue was given.
class Playback {
 public:
  virtual ~Playback() = default;
  virtual void play(Queue& queue) const = 0;
};

/// Kept alive by the caller until the queue has got past it.
struct HostCall {
  void (*function)(void* context);
  void* context;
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
  /// Repeats the low 1, 2 or 4 bytes of `pattern`, to which the address is aligned.
  virtual void fill(Address to, std::size_t bytes, std::uint32_t pattern, int pattern_bytes) = 0;
  /// Of unified memory.
  virtual void prefetch(Address address, std::size_t bytes, bool to_host) = 0;
  virtual void call(HostCall call) = 0;
  virtual void launch(const Launch& launch) = 0;
  /// Prepares to replay these modules in this order. Null if a plain list is as fast.
  virtual std::unique_ptr<Recording> record_launches(std::span<const Launch> /*launches*/) {
    return nullptr;
  }
  /// Launches the recorded modules, with whatever grids and arguments `launches` now has.
  virtual void replay(Recording* /*recording*/, std::span<const Launch> launches) {
    for (const Launch& each : launches) launch(each);
  }
  virtual std::shared_ptr<Marker> mark(bool is_timed) = 0;
  /// `marker` may belong to any device.
  virtual void wait(const std::shared_ptr<Marker>& marker) = 0;
  virtual void synchronize() = 0;
  /// False also if it cannot tell.
  virtual bool is_idle() { return false; }

  /// The driver's stream or queue.
  virtual void* native() { return nullptr; }
  /// For work that goes straight to `native()`, which a profile shows as one entry.
  virtual void submit_native(const char* /*name*/, const std::function<void(void*)>& work) {
    work(native());
  }
  /// Of a queue from `Driver::begin_capture`, which takes no more work after it.
  virtual std::unique_ptr<Playback> end_capture() { return nullptr; }
};

/// Memory as the driver gave it.
struct Memory {
  void* handle = nullptr;  ///< A pointer or a `cl_mem`.
  void* host = nullptr;    ///< Where the host sees it, if it can.
};

/// A compiled kernel, for people to read.
struct Assembly {
  const char* extension;
  std::string text;
};

/// One open device.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual ir::Target target() const = 0;

  /// Aligned to `memory_alignment`. The handle is null if there is no room.
  virtual Memory allocate(std::size_t bytes, MemoryKind kind) = 0;
  /// Called only when no queued work uses the memory.
  virtual void free(Memory memory, MemoryKind kind) = 0;
  /// What the device has left, if it can tell.
  virtual std::optional<std::size_t> free_bytes() const = 0;
  /// Whether addresses are plain pointers. If not, each buffer needs an allocation of its own.
  virtual bool has_pointers() const { return true; }
  /// Gives the first `bytes` of anyone's memory an address until `forget`. Throws if the device
  /// cannot use them.
  virtual Address locate(Memory memory, std::size_t /*bytes*/, MemoryKind /*kind*/) {
    return reinterpret_cast<Address>(memory.handle);
  }
  virtual void forget(Address /*address*/) {}
  virtual NativeMemory native(Address address) { return {std::bit_cast<void*>(address)}; }

  virtual std::unique_ptr<Queue> create_queue() = 0;
  /// The default stream's.
  virtual std::unique_ptr<Queue> create_default_queue() { return create_queue(); }
  /// Wraps the caller's stream or queue.
  virtual std::unique_ptr<Queue> adopt_queue(void* /*native*/) { return nullptr; }
  /// A queue that records its work. It is never waited for, or given the host's memory.
  virtual std::unique_ptr<Queue> begin_capture();
  virtual void* native_context() { return nullptr; }

  /// All that a binary depends on but its source: the compiler's version, options and target.
  virtual std::string compiler_identity() const = 0;
  virtual std::string compile(const std::string& source) = 0;
  /// Of the `binary` that `source` compiled to, if the driver can show it. It may compile again.
  virtual std::optional<Assembly> assembly(const std::string& /*source*/,
                                           const std::string& /*binary*/) {
    return std::nullopt;
  }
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

  /// The device of the caller's context or, if that is null, of their queue.
  struct Adoption {
    int index;
    /// Never the same for two contexts. Zero if `open(index)` would give this one.
    std::uint64_t context_id;
    std::function<std::unique_ptr<Driver>()> open;
  };
  virtual Adoption adopt(void* /*context*/, void* /*queue*/) { return {}; }
};

// Each opens its libraries, or throws a `DeviceError` that says what to install.
std::unique_ptr<Backend> open_cpu_backend();
std::unique_ptr<Backend> open_cuda_backend();
std::unique_ptr<Backend> open_opencl_backend();

}  // namespace kiln::runtime
