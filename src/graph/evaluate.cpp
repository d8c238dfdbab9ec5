#include <algorithm>
#include <mutex>

#include "graph/device_graph.hpp"
#include "kiln/core/error.hpp"
#include "runtime/counters.hpp"

namespace kiln::graph {
namespace {

using kernels::Binding;

/// One evaluation, from claiming its nodes to letting go of them, stored or unchanged.
class Flight {
 public:
  explicit Flight(DeviceGraph& graph)
      : graph_(graph), timeline_(current_stream(Device(graph.device)).timeline()) {}
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight() {
    if (capture_) land();
  }

  /// Has `node` stored in `memory`.
  void place(Node& node, runtime::Region memory) {
    placed_ = &node;
    place_ = memory;
  }

  /// `make_request` runs under the graph's lock, and again after any wait for another thread.
  template <class MakeRequest>
  void run(MakeRequest make_request) {
    claim(make_request);
    if (capture_->nodes.empty()) return;
    timeline_.refuse_capture("evaluate a tensor");
    runtime::Queue& queue = timeline_.queue();
    std::shared_ptr<const SizedPlan> sized = graph_.plans.find(capture_->signature);
    const bool is_replay = sized != nullptr;
    if (!is_replay) sized = graph_.plans.build(capture_->signature, graph_.device);
    std::shared_ptr<Run> run = graph_.faults.prepare(sized->plan, capture_->parents, timeline_);
    const runtime::Allocation scratch = allocate(*sized);
    runtime::LogPage* log = sized->plan->prints ? &timeline_.log.page() : nullptr;
    bind(*sized, run ? run->report_address() : 0, log != nullptr ? log->print_address() : 0);
    for (runtime::Block* input : capture_->inputs) input->use(timeline_, runtime::Access::read);
    const auto printing =
        log != nullptr ? std::unique_lock(log->mutex) : std::unique_lock<std::mutex>();
    launch(queue, *sized->plan, is_replay);
    if (log != nullptr) timeline_.log.note_launch();
    if (run) graph_.faults.note_launched(run, timeline_);
    run_ = std::move(run);
    finished_ = std::move(sized);
  }

  template <class MakeRequest>
  const Signature& claim(MakeRequest make_request) {
    std::unique_lock lock(graph_.lock);
    if (graph_.spare_captures.empty()) graph_.spare_captures.push_back(std::make_unique<Capture>());
    std::unique_ptr<Capture> capture = std::move(graph_.spare_captures.back());
    graph_.spare_captures.pop_back();
    while (!capture->claim(graph_, make_request(), timeline_)) {
      const std::uint32_t seen = graph_.landings;
      lock.unlock();
      graph_.landings.wait(seen);
      lock.lock();
    }
    capture_ = std::move(capture);
    return capture_->signature;
  }

 private:
  /// Gives every buffer its address, and returns the scratch memory.
  runtime::Allocation allocate(const SizedPlan& sized) {
    const Plan& plan = *sized.plan;
    runtime::Pool& pool = graph_.device.pool();
    std::vector<std::uint64_t>& words = capture_->words;
    words.resize(plan.buffer_count);
    for (const Plan::Output& output : plan.outputs) {
      runtime::Allocation& memory = capture_->outputs.emplace_back();
      if (capture_->nodes[output.entry] == placed_) {
        memory = runtime::Allocation::share(place_.block);
        words[output.entry] = place_.block->address + place_.offset;
      } else if (output.replaces >= 0) {
        words[output.entry] = words[output.replaces];
      } else {
        memory = pool.allocate(sized.slots[output.bytes_slot], &timeline_);
        words[output.entry] = memory.block()->address;
      }
    }
    if (plan.scratch.empty()) return {};
    runtime::Allocation memory =
        pool.allocate(sized.slots[plan.scratch_bytes_slot], &timeline_, runtime::Lifetime::brief);
    for (const Plan::Scratch& part : plan.scratch)
      words[part.buffer] = memory.block()->address + sized.slots[part.offset_slot];
    return memory;
  }

  void bind(const SizedPlan& sized, runtime::Address fault_report, runtime::Address prints) {
    const Plan& plan = *sized.plan;
    std::size_t total = 0;
    for (const Plan::Kernel& kernel : plan.kernels) total += kernel.bindings.size();
    capture_->arguments.resize(total);
    capture_->launches.clear();
    std::uint64_t* next = capture_->arguments.data();
    for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
      const Plan::Kernel& kernel = plan.kernels[i];
      capture_->launches.push_back({plan.modules[i],
                                    sized.slots[kernel.blocks_slot],
                                    sized.slots[kernel.work_slot],
                                    {next, kernel.bindings.size()},
                                    kernel.call != nullptr ? kernel.call->name : nullptr});
      for (const Binding& binding : kernel.bindings) {
        std::uint64_t word = binding.kind == Binding::Kind::scalar ? 0 : sized.slots[binding.slot];
        if (binding.kind != Binding::Kind::size)
          word += binding.source >= 0
                      ? capture_->words[binding.source]
                      : (binding.source == kernels::fault_buffer ? fault_report : prints);
        *next++ = word;
      }
    }
  }

  std::shared_ptr<runtime::Recording> recording_of(const Plan& plan, runtime::Queue& queue) const {
    std::unique_lock lock(plan.replays_lock);
    const auto known = std::ranges::find(plan.replays, &timeline_, &Plan::Replay::timeline);
    if (known != plan.replays.end()) return known->recording;
    lock.unlock();
    Plan::Replay replay{&timeline_, queue.record_launches(capture_->launches)};
    constexpr std::size_t most_streams = 16;
    lock.lock();
    plan.replays.push_back(replay);
    if (plan.replays.size() > most_streams) plan.replays.erase(plan.replays.begin());
    return replay.recording;
  }

  void launch(runtime::Queue& queue, const Plan& plan, bool is_replay) {
    queue.replay(is_replay ? recording_of(plan, queue).get() : nullptr, capture_->launches);
    if (is_replay) runtime::count(runtime::counters().plans_replayed);
    runtime::count(runtime::counters().kernels_launched, plan.kernels.size());
  }

  void land() {
    Capture& capture = *capture_;
    {
      const std::lock_guard lock(graph_.lock);
      for (std::size_t i = 0; finished_ && i < capture.outputs.size(); ++i) {
        const int replaced = finished_->plan->outputs[i].replaces;
        if (capture.outputs[i].block() == nullptr)
          capture.outputs[i] = std::move(capture.nodes[replaced]->memory);
        if (capture.outputs[i].block() != place_.block) capture.outputs[i].block()->publish();
      }
      for (std::size_t i = 0; finished_ && i < capture.outputs.size(); ++i) {
        const int entry = finished_->plan->outputs[i].entry;
        graph_.mark_stored(*capture.nodes[entry], std::move(capture.outputs[i]),
                           capture.words[entry], {run_, entry});
      }
      // Only nodes in flight are sure to be alive still.
      for (std::size_t i = 0; i < capture.nodes.size(); ++i) {
        if (capture.signature.entries[i].kind <= Kind::scalar) continue;
        Node& node = *capture.nodes[i];
        node.is_in_flight = false;
        node.was_computed = node.was_computed || finished_;
        graph_.collect(node);
      }
      capture.outputs.clear();
      capture.parents.clear();
      graph_.spare_captures.push_back(std::move(capture_));
      ++graph_.landings;
    }
    graph_.landings.notify_all();
  }

  DeviceGraph& graph_;
  runtime::Timeline& timeline_;
  const Node* placed_ = nullptr;
  runtime::Region place_;
  std::unique_ptr<Capture> capture_;
  /// Set once every kernel is queued.
  std::shared_ptr<const SizedPlan> finished_;
  std::shared_ptr<Run> run_;
};

}  // namespace

void evaluate(std::span<Node* const> targets, std::span<Node* const> expendable) {
  if (targets.empty()) return;
  const auto attempt = [&](bool takes_hanging_work) {
    Flight(*targets[0]->graph).run([&] {
      return Capture::Request{targets, expendable, takes_hanging_work};
    });
  };
  try {
    attempt(true);
  } catch (const OutOfMemory&) {
    // Work that nobody asked for must not be the reason for failing.
    attempt(false);
  }
}

void evaluate_found(DeviceGraph& graph, const std::function<void(std::vector<Node*>&)>& find) {
  std::vector<Node*> targets;
  Flight(graph).run([&] {
    targets.clear();
    find(targets);
    return Capture::Request{targets, {}, false};
  });
}

void evaluate_everything(DeviceGraph& graph) {
  evaluate_found(graph, [&](std::vector<Node*>& targets) {
    for (Node* node = graph.pending; node != nullptr; node = node->next) {
      if (node->handles > 0 && node->operation.kind != Kind::argument) targets.push_back(node);
    }
    std::ranges::reverse(targets);
  });
}

void evaluate_at(Node& node, runtime::Region place) {
  Node* target = &node;
  Flight flight(*node.graph);
  flight.place(node, place);
  flight.run([&] { return Capture::Request{{&target, 1}, {}, false}; });
}

Signature signature_of(std::span<Node* const> targets) {
  return Flight(*targets[0]->graph).claim([&] { return Capture::Request{targets, {}, true}; });
}

}  // namespace kiln::graph
