#include <algorithm>

#include "ir/passes/passes.hpp"

namespace kiln::ir {
namespace {

void interleave_region(Kernel& kernel, Region& region, std::vector<int>& depths) {
  // Each effect starts a new range of depths, so nothing moves across it.
  int floor = 0;
  int deepest = 0;
  for (const Id id : region) {
    Instruction& instruction = kernel.instructions[id];
    int depth = is_effect(instruction.op) ? floor = deepest + 1 : floor;
    for (const Id operand : instruction.operands) depth = std::max(depth, depths[operand] + 1);
    interleave_region(kernel, instruction.body, depths);
    interleave_region(kernel, instruction.otherwise, depths);
    depths[id] = depth;
    deepest = std::max(deepest, depth);
    if (is_effect(instruction.op)) floor = deepest + 1;
  }
  std::ranges::stable_sort(region, {}, [&](Id id) { return depths[id]; });
}

}  // namespace

Kernel interleave(Kernel kernel) {
  std::vector<int> depths(kernel.instructions.size());
  interleave_region(kernel, kernel.body, depths);
  return kernel;
}

}  // namespace kiln::ir
