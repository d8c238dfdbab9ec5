#include "graph/fault_log.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/fail.hpp"
#include "graph/plan.hpp"
#include "runtime/sites.hpp"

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
    const Entry& failed = run.plan->entries[entry];
    run.errors.emplace(
        entry,
        failed.kind == Kind::argument
            ? runtime::describe_fault(slots[i].index, slots[i].bound)
            : std::make_exception_ptr(IndexError(fmt::format(
                  "{}: index {} is out of range for an axis of size {}; fix or clip the indices",
                  failed.function->name, slots[i].index, slots[i].bound))));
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
                                       const Parents& parents, runtime::Timeline& timeline) {
  thread_local unsigned runs = 0;
  if (++runs % most_queued_runs == 0) {
    timeline.synchronize();
    settle(timeline, nullptr);
    device_.retired.collect();
  }
  const std::size_t slots = plan->checks.size();
  if (slots == 0 && parents.empty()) return nullptr;
  auto run = std::make_shared<Run>();
  run->plan = plan;
  run->parents = parents;
  if (slots == 0) return run;

  const auto suits = [&](const FaultPage& page) {
    const runtime::Block& block = *page.memory.block();
    return page.used_slots + slots <= page_slots &&
           (block.home == &timeline || block.home->poll(block.published));
  };
  std::unique_lock lock(mutex_);
  if (!page_ || !suits(*page_)) {
    lock.unlock();
    const std::size_t bytes = std::max(slots, page_slots) * sizeof(Slot);
    runtime::Allocation memory = device_.pool().allocate(bytes, &timeline);
    timeline.queue().fill(memory.block()->address, bytes, 0, 1);
    memory.block()->publish();
    lock.lock();
    page_ = std::make_shared<FaultPage>(FaultPage{std::move(memory)});
  }
  run->page = page_;
  run->first_slot = std::exchange(page_->used_slots, page_->used_slots + slots);
  lock.unlock();
  run->page->memory.block()->use(timeline, runtime::Access::write);
  return run;
}

void FaultLog::note_launched(std::shared_ptr<Run> run, runtime::Timeline& timeline) {
  run->end = {timeline.shared_from_this(), timeline.now()};
  const std::lock_guard lock(mutex_);
  unsettled_.push_back(std::move(run));
}

void FaultLog::settle(runtime::Timeline& timeline, const Run* wanted) {
  // One download for each page, of the slots that these runs have.
  struct Window {
    std::size_t first = SIZE_MAX;
    std::size_t last = 0;
    std::vector<Slot> slots;
  };
  std::map<std::shared_ptr<FaultPage>, Window> windows;
  std::vector<std::shared_ptr<Run>> runs;
  std::map<std::shared_ptr<runtime::Timeline>, runtime::Timeline::Ticket> ends;
  std::set<const Run*> needed{wanted};
  std::unique_lock lock(mutex_);
  for (const std::shared_ptr<Run>& run : std::views::reverse(unsettled_)) {
    if (run->end.timeline.get() != &timeline && !needed.contains(run.get()) &&
        !run->end.is_known_done())
      continue;
    runs.push_back(run);
    ends[run->end.timeline] = std::max(ends[run->end.timeline], run->end.ticket);
    for (const auto& [entry, origin] : run->parents) needed.insert(origin.run.get());
    if (!run->page) continue;
    Window& window = windows[run->page];
    window.first = std::min(window.first, run->first_slot);
    window.last = std::max(window.last, run->first_slot + run->plan->checks.size());
  }
  lock.unlock();

  for (const auto& [other, ticket] : ends) timeline.wait(*other, ticket);
  for (auto& [page, window] : windows) {
    window.slots.resize(window.last - window.first);
    timeline.queue().download(page->memory.block()->address + window.first * sizeof(Slot),
                              window.slots.data(), window.slots.size() * sizeof(Slot));
  }

  lock.lock();
  // In launch order, so that parents come first.
  for (const std::shared_ptr<Run>& run : std::views::reverse(runs)) {
    if (run->is_settled) continue;
    const Window& window = windows[run->page];
    find_errors(*run, std::span(window.slots)
                          .subspan(run->page ? run->first_slot - window.first : 0,
                                   run->plan->checks.size()));
    run->plan = nullptr;
    run->page = nullptr;
    run->parents = {};
    run->end = {};
    run->is_settled = true;
  }
  std::erase_if(unsettled_, [](const std::shared_ptr<Run>& run) { return run->is_settled.load(); });
}

void FaultLog::check(const Origin& origin, runtime::Timeline& timeline) {
  if (origin.run != nullptr && !origin.run->is_settled) {
    timeline.refuse_capture("read a tensor");
    settle(timeline, origin.run.get());
  }
  if (origin.may_be_faulty()) std::rethrow_exception(origin.run->errors.at(origin.entry));
}

}  // namespace kiln::graph
