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
  explicit Flight(DeviceGraph& graph) : graph_(graph) {}
  Flight(const Flight&) = delete;
  Flight& operator=(const Flight&) = delete;
  ~Flight() {
    if (capture_) land();
  }

  /// `make_request` runs under the graph's lock, and again after any wait for another thread.
  template <class MakeRequest>
  void run(MakeRequest make_request) {
    claim(make_request);
    if (capture_->nodes.empty()) return;
    std::shared_ptr<const SizedPlan> sized = graph_.plans.find(capture_->signature);
    const bool is_replay = sized != nullptr;
    if (!is_replay) sized = graph_.plans.build(capture_->signature, graph_.device);
    std::shared_ptr<Run> run = graph_.faults.prepare(sized->plan, capture_->parents);
    const runtime::Allocation scratch = allocate(*sized);
    bind(*sized, run ? run->report_address() : 0);
    launch(*sized->plan, is_replay);
    if (run) graph_.faults.note_launched(run);
    run_ = std::move(run);
    finished_ = std::move(sized);
  }

  template <class MakeRequest>
  const Signature& claim(MakeRequest make_request) {
    std::unique_lock lock(graph_.lock);
    if (graph_.spare_captures.empty()) graph_.spare_captures.push_back(std::make_unique<Capture>());
    std::unique_ptr<Capture> capture = std::move(graph_.spare_captures.back());
    graph_.spare_captures.pop_back();
    while (!capture->claim(graph_, make_request())) {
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
    runtime::DeviceContext& device = graph_.device;
    std::vector<std::uint64_t>& words = capture_->words;
    words.resize(plan.buffer_count);
    for (const Plan::Output& output : plan.outputs) {
      runtime::Allocation& memory = capture_->outputs.emplace_back();
      if (output.replaces < 0)
        memory = device.pool.allocate(sized.slots[output.bytes_slot], device.queue);
      words[output.entry] = output.replaces < 0 ? memory.block()->address : words[output.replaces];
    }
    if (plan.scratch.empty()) return {};
    runtime::Allocation memory =
        device.pool.allocate(sized.slots[plan.scratch_bytes_slot], device.queue);
    for (const Plan::Scratch& part : plan.scratch)
      words[part.buffer] = memory.block()->address + sized.slots[part.offset_slot];
    return memory;
  }

  void bind(const SizedPlan& sized, runtime::Address fault_report) {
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
                                    {next, kernel.bindings.size()}});
      for (const Binding& binding : kernel.bindings) {
        std::uint64_t word = binding.kind == Binding::Kind::scalar ? 0 : sized.slots[binding.slot];
        if (binding.kind != Binding::Kind::size)
          word += binding.source == kernels::fault_buffer ? fault_report
                                                          : capture_->words[binding.source];
        *next++ = word;
      }
    }
  }

  void launch(const Plan& plan, bool is_replay) {
    runtime::Queue& queue = *graph_.device.queue;
    if (is_replay) {
      std::call_once(plan.recorded,
                     [&] { plan.recording = queue.record_launches(capture_->launches); });
      runtime::count(runtime::counters().plans_replayed);
    }
    queue.replay(is_replay ? plan.recording.get() : nullptr, capture_->launches);
    runtime::count(runtime::counters().kernels_launched, plan.kernels.size());
  }

  void land() {
    Capture& capture = *capture_;
    {
      const std::lock_guard lock(graph_.lock);
      for (std::size_t i = 0; finished_ && i < capture.outputs.size(); ++i) {
        const int replaced = finished_->plan->outputs[i].replaces;
        if (replaced >= 0) capture.outputs[i] = std::move(capture.nodes[replaced]->memory);
      }
      for (std::size_t i = 0; finished_ && i < capture.outputs.size(); ++i) {
        const int entry = finished_->plan->outputs[i].entry;
        graph_.mark_stored(*capture.nodes[entry], std::move(capture.outputs[i]), {run_, entry});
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

void evaluate_everything(DeviceGraph& graph) {
  std::vector<Node*> targets;
  Flight(graph).run([&] {
    targets.clear();
    for (Node* node = graph.pending; node != nullptr; node = node->next) {
      if (node->handles > 0) targets.push_back(node);
    }
    std::ranges::reverse(targets);
    return Capture::Request{targets, {}, false};
  });
}

Signature signature_of(std::span<Node* const> targets) {
  return Flight(*targets[0]->graph).claim([&] { return Capture::Request{targets, {}, true}; });
}

void download(Node& node, std::int64_t first, std::int64_t count, void* values) {
  Node* target = &node;
  evaluate({&target, 1});
  node.graph->faults.check(node.origin);
  const std::size_t element_bytes = size_of(node.operation.type);
  if (count > 0)
    node.graph->device.queue->download(node.memory.block()->address + first * element_bytes, values,
                                       count * element_bytes);
}

}  // namespace kiln::graph
