#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/node.hpp"
#include "graph/signature.hpp"
#include "runtime/backend.hpp"

namespace kiln::graph {

/// One evaluation's part of the graph. Captures are reused, so a repeated one allocates nothing.
class Capture {
 public:
  struct Request {
    std::span<Node* const> targets;
    std::span<Node* const> expendable;
    /// Also take this thread's pending work that hangs off the targets' work or its dying inputs.
    bool takes_hanging_work;
  };

  /// Claims the pending nodes, or returns false, having claimed none, if another evaluation has one
  /// of them. Needs the graph's lock.
  bool claim(DeviceGraph& graph, const Request& request, const runtime::Timeline& timeline);

  Signature signature;
  /// For each entry: its node, and a scalar's bits or a stored node's address.
  std::vector<Node*> nodes;
  std::vector<std::uint64_t> words;
  Parents parents;
  /// The stored nodes' memory.
  std::vector<runtime::Block*> inputs;

  // Space for running the plan.
  std::vector<runtime::Allocation> outputs;
  std::vector<std::uint64_t> arguments;
  std::vector<runtime::Launch> launches;

 private:
  struct Tally {
    int uses = 0;
    int expendable_handles = 0;
    bool keeps_dying_input = false;
  };

  bool visit(Node* root);
  bool visit_hanging_work();
  void describe(Node& node);
  void choose_outputs(const Request& request, const runtime::Timeline& timeline);

  std::uint64_t visit_ = 0;
  bool has_calls_ = false;
  std::vector<Node*> stack_;
  std::vector<Tally> tallies_;
};

}  // namespace kiln::graph
