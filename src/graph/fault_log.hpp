#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "runtime/device_context.hpp"

// Index errors happen on the device, after the call that caused them has returned. Each stored node
// remembers the run that wrote it, and each run the nodes that it read, until the host has seen
// what the run's checks found.
namespace kiln::graph {

struct Plan;
struct Run;

/// The run that stored a node, if its result could be faulty, and the node's entry in that plan.
struct Origin {
  std::shared_ptr<Run> run;
  int entry = 0;

  bool may_be_faulty() const;
};

/// The entries of a run's inputs that may be faulty.
using Parents = std::vector<std::pair<int, Origin>>;

/// Zeroed device memory in which runs report their faults.
struct FaultPage {
  runtime::Allocation memory;
  std::size_t used_slots = 0;
};

struct Run {
  std::shared_ptr<const Plan> plan;
  Parents parents;
  std::shared_ptr<FaultPage> page;
  std::size_t first_slot = 0;
  runtime::Fence end;
  std::atomic<bool> is_settled = false;
  /// Once settled: the error of each entry that depends on a fault.
  std::map<int, std::exception_ptr> errors;

  runtime::Address report_address() const;
};

inline bool Origin::may_be_faulty() const {
  return run != nullptr && (!run->is_settled || run->errors.contains(entry));
}

class FaultLog {
 public:
  explicit FaultLog(runtime::DeviceContext& device) : device_(device) {}

  /// Before the launches. Null if nothing can be faulty. Now and then it waits for the device,
  /// which bounds the queued work.
  std::shared_ptr<Run> prepare(const std::shared_ptr<const Plan>& plan, const Parents& parents,
                               runtime::Timeline& timeline);
  /// After the launches.
  void note_launched(std::shared_ptr<Run> run, runtime::Timeline& timeline);
  /// Throws `IndexError` if the node depends on a fault.
  void check(const Origin& origin, runtime::Timeline& timeline);

 private:
  /// Reads, on `timeline`, the reports of its own runs, of `wanted`, of those that are known to
  /// have finished, and of all that these depend on. It waits for no other stream's work.
  void settle(runtime::Timeline& timeline, const Run* wanted);

  runtime::DeviceContext& device_;

  std::mutex mutex_;
  std::shared_ptr<FaultPage> page_;
  std::vector<std::shared_ptr<Run>> unsettled_;
};

}  // namespace kiln::graph
