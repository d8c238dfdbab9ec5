#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "ir/passes/passes.hpp"

namespace kiln::ir {
namespace {

constexpr Id unused = -1;

class Canonicalizer {
 public:
  explicit Canonicalizer(const Kernel& source)
      : source_(source),
        renamed_(source.instructions.size(), unused),
        result_(source.declaration()) {}

  Kernel run() && {
    number_effects(source_.body);
    result_.body = reorder(source_.body);
    return std::move(result_);
  }

 private:
  /// Copies `root` after its operands. Chains can be long, so this keeps its own stack.
  void number(Id root) {
    std::vector<Id> stack{root};
    while (!stack.empty()) {
      const Instruction& top = source_[stack.back()];
      const auto missing =
          std::ranges::find(top.operands, unused, [&](Id id) { return renamed_[id]; });
      if (missing != top.operands.end()) {
        stack.push_back(*missing);
        continue;
      }
      Instruction copy{top.op, top.type, top.operands, top.immediate, top.width};
      for (Id& operand : copy.operands) operand = renamed_[operand];
      renamed_[stack.back()] = result_.add(std::move(copy));
      stack.pop_back();
    }
  }

  void number_effects(const Region& region) {
    for (const Id id : region) {
      if (!is_effect(source_[id].op)) continue;
      number(id);
      number_effects(source_[id].body);
      number_effects(source_[id].otherwise);
    }
  }

  /// Loads, and what they need, go first: a GPU compiler will not lift them over a slow path.
  void order_run(std::span<Id> run) {
    std::ranges::sort(run);
    std::set<Id> early;
    for (const Id id : std::views::reverse(run)) {
      const Instruction& instruction = result_[id];
      if (instruction.op == Op::load) early.insert(id);
      if (early.contains(id))
        early.insert(instruction.operands.begin(), instruction.operands.end());
    }
    std::ranges::stable_partition(run, [&](Id id) { return early.contains(id); });
  }

  Region reorder(const Region& region) {
    Region ordered;
    std::ptrdiff_t settled = 0;
    for (const Id id : region) {
      if (renamed_[id] == unused) continue;
      if (is_effect(source_[id].op)) {
        order_run(std::span(ordered).subspan(settled));
        settled = std::ssize(ordered) + 1;
        result_.instructions[renamed_[id]].body = reorder(source_[id].body);
        result_.instructions[renamed_[id]].otherwise = reorder(source_[id].otherwise);
      }
      ordered.push_back(renamed_[id]);
    }
    return ordered;
  }

  const Kernel& source_;
  std::vector<Id> renamed_;
  Kernel result_;
};

}  // namespace

Kernel canonicalize(const Kernel& kernel) { return Canonicalizer(kernel).run(); }

}  // namespace kiln::ir
