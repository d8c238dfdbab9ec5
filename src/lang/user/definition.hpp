#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "kiln/lang/kernel.hpp"
#include "runtime/device_context.hpp"

namespace kiln::lang {

/// One launch, as far as it is known before a stream is chosen.
struct Call {
  runtime::DeviceContext& device;
  const Grid& grid;
  const Dim3& block;
  std::span<const Argument> arguments;

  /// Of an argument's first element; for a tensor's, its offset from an aligned address.
  runtime::Address address_of(int position) const;
  int grid_rank() const;
};

/// Where a word of a launch comes from.
struct Slot {
  enum class Source : std::uint8_t {
    part,  ///< Number `detail` of a value.
    address,
    count,  ///< A view's elements.
    size,   ///< Along axis `detail`.
    stride,
    one,
    fault,  ///< These two are addresses in a log.
    prints,
    first_site,
    grid,  ///< Along axis `detail`, as are the two that divide by it.
    grid_multiplier,
    grid_shift,
    grid_address,
  };

  Source source;
  int argument = 0;
  int detail = 0;
};

/// A kernel, compiled for the calls that agree with the one that it was traced for.
struct Variant {
  /// Whether a call's argument is aligned as this one's was, up to the most that tracing asked
  /// about.
  struct Alignment {
    int argument;
    std::uint64_t asked;
    std::uint64_t found;
  };

  /// For all slots but the addresses in a log.
  std::uint64_t word_of(const Slot& slot, const Call& call) const;
  /// Throws unless the grid is within the limits.
  std::int64_t blocks_of(const Call& call) const;
  std::int64_t work_of(std::int64_t blocks) const;

  std::vector<std::uint64_t> key;
  std::vector<Alignment> alignments;
  std::vector<Slot> slots;
  const runtime::Module* module = nullptr;
  const char* name = nullptr;  ///< Lives until exit.
  std::uint32_t first_site = 0;
  std::int64_t block_work = 0;
  int cluster_blocks = 1;
  bool uses_global_index = false;
  bool reports = false;
  bool prints = false;
  const Variant* next = nullptr;
};

class Definition {
 public:
  Definition(std::string kernel_name, const KernelOptions& given, Body function, Location location)
      : name(std::move(kernel_name)), options(given), body(std::move(function)), where(location) {}

  /// Checks the call, and traces and compiles if it has to.
  const Variant& variant_for(const Call& call);

  const std::string name;
  const KernelOptions options;
  const Body body;
  const Location where;

 private:
  const Variant* find(std::span<const std::uint64_t> key, const Call& call) const;

  std::atomic<const Variant*> newest_ = nullptr;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Variant>> variants_;
};

/// While set, this thread's launches are prepared and shown to it, and not queued.
using LaunchObserver = std::function<void(const Variant&, const Call&, const Stream&)>;
const LaunchObserver*& launch_observer();

}  // namespace kiln::lang
