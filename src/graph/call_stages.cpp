#include "graph/call_stages.hpp"

namespace kiln::graph {
namespace {

using kernels::Binding;
using kernels::BufferId;
using kernels::Fusion;
using kernels::Size;
using kernels::SizeProgram;

constexpr kernels::Function zero{"zero", kernels::Cost::cheap,
                                 [](const kernels::Operands&) { return lang::Value(0); }};

/// An output whose handle is gone has no vertex.
int find_output(const Dataflow& dataflow, int arguments, int position) {
  for (int vertex = arguments + 1; vertex < std::ssize(dataflow); ++vertex) {
    const Entry& entry = dataflow[vertex].entry;
    if (entry.kind == Kind::call && entry.inputs[0] == arguments && entry.output == position)
      return vertex;
  }
  return -1;
}

}  // namespace

std::vector<kernels::Stage> call_stages(const Dataflow& dataflow, int call,
                                        const ir::Target& target,
                                        const kernels::AllocateScratch& allocate,
                                        std::vector<int>& checks, std::vector<bool>& is_done) {
  const Vertex& vertex = dataflow[call];
  const int first = vertex.entry.inputs[0];
  std::vector<kernels::Stage> stages;
  // Its fusion only tells the planner what it reads and writes; a scatter is never done in place.
  kernels::Stage stage{"call", {{1}}, 1, vertex.stride};
  stage.call = static_cast<const kernels::CallFunction*>(vertex.entry.function);
  stage.call_work = vertex.extent;
  const int result = stage.fusion.add({kernels::Term::Kind::scatter, vertex.entry.type});
  const auto pass_buffer = [&](BufferId buffer, const Size& bytes) {
    stage.ready_arguments.push_back({Binding::Kind::buffer, buffer, SizeProgram::slot_of(bytes)});
  };
  int outputs = 0;
  for (int next = first; next >= 0; next = dataflow[next].next_argument()) {
    const Vertex& argument = dataflow[next];
    const DType type = argument.entry.type;
    const int source = argument.entry.inputs[0];
    switch (argument.entry.role) {
      case Role::word: stage.ready_arguments.push_back({Binding::Kind::scalar, source, 0}); break;
      case Role::input:
        stage.fusion.load(source, type, {{0}});
        pass_buffer(source, argument.edges[0].layout.offset * size_of(type));
        break;
      case Role::fault:
        pass_buffer(kernels::fault_buffer, Size(16) * std::ssize(checks));
        checks.push_back(first);
        break;
      case Role::prints: pass_buffer(kernels::print_buffer, 0); break;
      default: {
        const int output = find_output(dataflow, first, outputs++);
        if (output >= 0) is_done[output] = true;
        const BufferId buffer = output >= 0 ? output : allocate(argument.extent * size_of(type));
        stage.fusion.stores.push_back({result, buffer, {{0}}});
        pass_buffer(buffer, 0);
        if (argument.entry.role == Role::output) break;
        Fusion clearing{{argument.extent}};
        clearing.stores.push_back({clearing.apply(zero, type, {}), buffer, {{1}}});
        std::ranges::move(kernels::schedule(std::move(clearing), target, allocate),
                          std::back_inserter(stages));
        stage.fusion.load(buffer, type, {{0}});
      }
    }
  }
  stages.push_back(std::move(stage));
  return stages;
}

}  // namespace kiln::graph
