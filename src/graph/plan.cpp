#include "graph/plan.hpp"

#include <algorithm>
#include <ranges>

#include "graph/call_stages.hpp"
#include "graph/groups.hpp"
#include "graph/memory_plan.hpp"

namespace kiln::graph {
namespace {

using kernels::BufferId;
using kernels::SizeProgram;
using kernels::Stage;

/// Lets small stages share launches. Each joins the last batch that runs before all its readers, so
/// that, for one, a training step's updates gather at its end.
std::vector<Batch> batch_stages(const std::vector<Stage>& stages, int buffer_count,
                                const ir::Target& target) {
  constexpr std::size_t most_stages = 8;
  std::vector<Batch> batches;  // Last first, as are the positions in `first_reader`.
  std::vector<int> spare_bytes;
  std::vector<int> first_reader(buffer_count, -1);
  for (const Stage& stage : std::views::reverse(stages)) {
    const bool is_small = kernels::is_small(stage, target);
    const int bytes = is_small ? kernels::parameter_bytes(stage) : target.max_parameter_bytes;
    int batch = 0;
    for (const kernels::Store& store : stage.fusion.stores)
      batch = std::max(batch, first_reader[store.buffer] + 1);
    while (batch < std::ssize(batches) &&
           (spare_bytes[batch] < bytes || batches[batch].size() == most_stages))
      ++batch;
    if (batch == std::ssize(batches)) {
      batches.emplace_back();
      spare_bytes.push_back(target.max_parameter_bytes);
    }
    batches[batch].insert(batches[batch].begin(), &stage);
    spare_bytes[batch] -= bytes;
    for (const BufferId buffer : stage.fusion.buffers_read())
      first_reader[buffer] = std::max(first_reader[buffer], batch);
  }
  std::ranges::reverse(batches);
  return batches;
}

}  // namespace

std::vector<ir::Kernel> make_plan(const Signature& signature, const ir::Target& target,
                                  Plan& plan) {
  const SizeProgram::Recording recording(plan.sizes);
  plan.entries = signature.entries;
  Dataflow dataflow = read_signature(signature);
  use_online_softmax(dataflow, target);
  const std::vector<Group> groups = merge_groups(dataflow, grow_groups(dataflow), target);

  kernels::Sizes bytes;
  for (const Vertex& vertex : dataflow) bytes.push_back(vertex.count * size_of(vertex.entry.type));
  const auto allocate = [&](const kernels::Size& size) {
    bytes.push_back(size);
    return static_cast<BufferId>(bytes.size()) - 1;
  };
  std::vector<Stage> stages;
  std::vector<kernels::Fusion> fusions = lower_groups(dataflow, groups, plan.checks);
  std::vector<bool> is_done(dataflow.size());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const int first = groups[i].members[0].vertex;
    if (is_done[first]) continue;
    std::ranges::move(groups[i].anchor == Kind::call
                          ? call_stages(dataflow, first, target, allocate, plan.checks, is_done)
                          : kernels::schedule(std::move(fusions[i]), target, allocate),
                      std::back_inserter(stages));
  }
  constexpr std::int64_t most_blocks = 1 << 30;
  for (Stage& stage : stages) {
    if (stage.call == nullptr && stage.blocks > most_blocks)
      stage = on_fewer_blocks(std::move(stage), most_blocks);
  }
  plan.buffer_count = static_cast<int>(bytes.size());
  const std::vector<Batch> batches = batch_stages(stages, plan.buffer_count, target);
  plan_memory(dataflow, batches, bytes, plan);

  std::vector<ir::Kernel> kernels;
  for (const Batch& batch : batches) {
    if (const Stage& stage = *batch[0]; !stage.ready_arguments.empty()) {
      plan.kernels.push_back({stage.ready_arguments, SizeProgram::slot_of(stage.blocks),
                              SizeProgram::slot_of(stage.call_work), stage.call == nullptr,
                              stage.call});
      plan.prints = plan.prints || (stage.call != nullptr && stage.call->prints);
      continue;
    }
    kernels::TracedKernel traced = kernels::trace_stages(batch, target);
    plan.kernels.push_back({std::move(traced.bindings), SizeProgram::slot_of(traced.blocks),
                            SizeProgram::slot_of(traced.work)});
    kernels.push_back(std::move(traced.kernel));
  }
  return kernels;
}

}  // namespace kiln::graph
