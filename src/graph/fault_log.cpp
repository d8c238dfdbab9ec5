#include "graph/fault_log.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "graph/plan.hpp"

namespace kiln::graph {
namespace {

constexpr unsigned most_queued_runs = 1024;
constexpr std::size_t page_slots = 1024;

/// As `kernels::fault_buffer` lays it out.
struct Slot {
  std::int64_t index;
  std::int64_t bound;
};

void find_errors(Run& run, std::span<const Slot> slots) {
  for (const auto& [entry, origin] : run.parents) {
    if (origin.may_be_faulty()) run.errors.emplace(entry, origin.run->errors.at(origin.entry));
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (slots[i].bound == 0) continue;
    const int entry = run.plan->checks[i];
    run.errors.emplace(
        entry,
        fmt::format("{}: index {} is out of range for an axis of size {}; fix or clip the indices",
                    run.plan->entries[entry].function->name, slots[i].index, slots[i].bound));
  }
  for (int entry = 0; !run.errors.empty() && entry < std::ssize(run.plan->entries); ++entry) {
    const Entry& each = run.plan->entries[entry];
    for (int i = 0; i < each.input_count; ++i) {
      if (const auto found = run.errors.find(each.inputs[i]); found != run.errors.end())
        run.errors.emplace(entry, found->second);
    }
  }
}

}  // namespace

runtime::Address Run::report_address() const {
  return page ? page->memory.block()->address + first_slot * sizeof(Slot) : 0;
}

std::shared_ptr<Run> FaultLog::prepare(const std::shared_ptr<const Plan>& plan,
                                       const Parents& parents) {
  if (++runs_ % most_queued_runs == 0) {
    device_.queue->synchronize();
    settle();
  }
  const std::size_t slots = plan->checks.size();
  if (slots == 0 && parents.empty()) return nullptr;
  auto run = std::make_shared<Run>();
  run->plan = plan;
  run->parents = parents;
  if (slots == 0) return run;

  const std::lock_guard lock(mutex_);
  if (!page_ || page_->used_slots + slots > page_slots) {
    const std::size_t bytes = std::max(slots, page_slots) * sizeof(Slot);
    runtime::Allocation memory = device_.pool.allocate(bytes, device_.queue);
    device_.queue->zero(memory.block()->address, bytes);
    page_ = std::make_shared<FaultPage>(FaultPage{std::move(memory)});
  }
  run->page = page_;
  run->first_slot = std::exchange(page_->used_slots, page_->used_slots + slots);
  return run;
}

void FaultLog::note_launched(std::shared_ptr<Run> run) {
  const std::lock_guard lock(mutex_);
  unsettled_.push_back(std::move(run));
}

void FaultLog::settle() {
  const std::lock_guard one_at_a_time(settling_);
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Run>> runs = unsettled_;
  lock.unlock();

  // One download for each page, of the slots that these runs have.
  struct Window {
    std::size_t first = SIZE_MAX;
    std::size_t last = 0;
    std::vector<Slot> slots;
  };
  std::map<const FaultPage*, Window> windows;
  for (const std::shared_ptr<Run>& run : runs) {
    if (!run->page) continue;
    Window& window = windows[run->page.get()];
    window.first = std::min(window.first, run->first_slot);
    window.last = std::max(window.last, run->first_slot + run->plan->checks.size());
  }
  for (auto& [page, window] : windows) {
    window.slots.resize(window.last - window.first);
    device_.queue->download(page->memory.block()->address + window.first * sizeof(Slot),
                            window.slots.data(), window.slots.size() * sizeof(Slot));
  }

  // In launch order, so that parents come first.
  for (const std::shared_ptr<Run>& run : runs) {
    const Window& window = windows[run->page.get()];
    find_errors(*run, std::span(window.slots)
                          .subspan(run->page ? run->first_slot - window.first : 0,
                                   run->plan->checks.size()));
    run->plan = nullptr;
    run->page = nullptr;
    run->parents = {};
    run->is_settled = true;
  }
  lock.lock();
  unsettled_.erase(unsettled_.begin(), unsettled_.begin() + std::ssize(runs));
}

void FaultLog::check(const Origin& origin) {
  if (origin.run != nullptr && !origin.run->is_settled) settle();
  if (origin.may_be_faulty()) throw IndexError(origin.run->errors.at(origin.entry));
}

}  // namespace kiln::graph
