#include "graph/capture.hpp"

#include <algorithm>

#include "graph/device_graph.hpp"

namespace kiln::graph {

bool Capture::claim(DeviceGraph& graph, const Request& request, const runtime::Timeline& timeline) {
  visit_ = ++graph.visits;
  nodes.clear();
  for (Node* target : request.targets) {
    if (!target->is_stored() && !visit(target)) return false;
  }
  if (request.takes_hanging_work && !visit_hanging_work()) return false;

  signature.entries.clear();
  signature.sizes.clear();
  has_calls_ = false;
  parents.clear();
  inputs.clear();
  words.resize(nodes.size());
  tallies_.assign(nodes.size(), {});
  for (Node* node : nodes) describe(*node);
  choose_outputs(request, timeline);
  for (Node* node : nodes) node->is_in_flight = node->operation.kind > Kind::scalar;
  return true;
}

/// Lists `root` after all that it needs.
bool Capture::visit(Node* root) {
  if (root->visit == visit_) return true;
  stack_.assign(1, root);
  while (!stack_.empty()) {
    Node* node = stack_.back();
    if (node->is_in_flight) return false;
    const std::span<Use> uses = node->inputs();
    const auto missing =
        std::ranges::find_if(uses, [&](const Use& use) { return use.source->visit != visit_; });
    if (missing != uses.end()) {
      stack_.push_back(missing->source);
      continue;
    }
    node->visit = visit_;
    node->position = static_cast<int>(nodes.size());
    nodes.push_back(node);
    stack_.pop_back();
  }
  return true;
}

bool Capture::visit_hanging_work() {
  // Indexed, since visiting appends.
  for (std::size_t i = 0; i < nodes.size(); ++i) {  // NOLINT(modernize-loop-convert)
    if (nodes[i]->is_stored() && !nodes[i]->is_pinned) continue;
    for (const Use* use = nodes[i]->uses; use != nullptr; use = use->next) {
      Node* user = use->user;
      if (user->visit != visit_ && user->thread == this_thread() && !user->is_in_flight &&
          !visit(user))
        return false;
    }
  }
  return true;
}

void Capture::describe(Node& node) {
  const Operation& operation = node.operation;
  std::vector<std::int64_t>& sizes = signature.sizes;
  Entry& entry = signature.entries.emplace_back();
  entry.kind = operation.kind;
  entry.type = operation.type;
  if (operation.kind == Kind::scalar) {
    words[node.position] = node.scalar_bits;
    return;
  }
  if (node.is_stored()) {
    words[node.position] = node.address;
    inputs.push_back(node.memory.block());
    sizes.push_back(node.count);
    if (node.origin.may_be_faulty()) parents.emplace_back(node.position, node.origin);
    return;
  }
  entry.function = operation.function;
  entry.reduction = operation.reduction;
  entry.axes = operation.axes;
  entry.matmul = operation.matmul;
  entry.role = operation.role;
  entry.output = operation.output;
  has_calls_ = has_calls_ || operation.kind == Kind::call;
  entry.rank = node.domain.rank();
  for (const std::int64_t size : node.domain) sizes.push_back(size);
  if (has_extent(operation.kind)) sizes.insert(sizes.end(), {operation.extent, operation.stride});
  for (const Use& use : node.inputs()) {
    ++tallies_[use.source->position].uses;
    entry.inputs[entry.input_count] = use.source->position;
    entry.is_dense[entry.input_count++] = use.is_dense;
    if (use.is_dense) continue;
    for (int axis = 0; axis < entry.rank; ++axis) sizes.push_back(use.strides[axis]);
    sizes.push_back(use.offset);
  }
}

// A handle alone forces no store, since C++ temporaries hold them until the semicolon. A held node
// is stored if it ends a chain, if it would keep a dying input alive, or if it was computed before.
void Capture::choose_outputs(const Request& request, const runtime::Timeline& timeline) {
  for (const Node* node : request.expendable) {
    if (node->visit == visit_) ++tallies_[node->position].expendable_handles;
  }
  for (const Node* target : request.targets) {
    if (!target->is_stored()) signature.entries[target->position].is_output = true;
  }
  // An argument cannot be stored, so if a call outside the plan has it, its inputs are held
  // instead.
  for (auto node = nodes.rbegin(); has_calls_ && node != nodes.rend(); ++node) {
    if ((*node)->operation.kind != Kind::argument ||
        ((*node)->handles == 0 && (*node)->use_count == tallies_[(*node)->position].uses))
      continue;
    for (const Use& use : (*node)->inputs()) --tallies_[use.source->position].uses;
  }
  for (const Node* node : nodes) {
    Entry& entry = signature.entries[node->position];
    Tally& tally = tallies_[node->position];
    entry.is_held = node->handles.load(std::memory_order_acquire) > tally.expendable_handles ||
                    node->use_count > tally.uses ||
                    (node->is_stored() && !node->memory.block()->is_private_to(timeline));
    bool keeps = node->is_stored() && !entry.is_held;
    for (int i = 0; i < entry.input_count; ++i)
      keeps = keeps || tallies_[entry.inputs[i]].keeps_dying_input;
    if (entry.is_held && entry.kind > Kind::scalar && entry.kind != Kind::argument &&
        (keeps || tally.uses == 0 || node->was_computed))
      entry.is_output = true;
    tally.keeps_dying_input = keeps && !entry.is_output;
  }
}

}  // namespace kiln::graph
