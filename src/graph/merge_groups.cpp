#include <algorithm>
#include <map>
#include <queue>
#include <set>

#include "graph/combine_groups.hpp"

namespace kiln::graph {
namespace {

class Merger {
 public:
  Merger(const Dataflow& dataflow, std::vector<Group> groups, const ir::Target& target)
      : dataflow_(dataflow),
        target_(target),
        groups_(std::move(groups)),
        group_of_(dataflow.size(), -1),
        readers_(groups_.size()),
        seen_(groups_.size()) {
    for (int group = 0; group < std::ssize(groups_); ++group) {
      for (const Member& member : groups_[group].members) group_of_[member.vertex] = group;
    }
  }

  std::vector<Group> run() && {
    for (int group = 0; group < std::ssize(groups_); ++group) merge_with_producers(group);
    merge_siblings();
    return in_running_order();
  }

 private:
  /// The vertices outside `group` that it reads.
  std::set<int> inputs_of(int group) const {
    std::set<int> inputs;
    for (const Member& member : groups_[group].members) {
      for (const Vertex::Edge& edge : dataflow_[member.vertex].edges) {
        if (is_dependency(dataflow_, edge) && group_of_[edge.source] != group)
          inputs.insert(edge.source);
      }
    }
    return inputs;
  }

  std::set<int> producers_of(int group) const {
    std::set<int> producers;
    for (const int input : inputs_of(group)) producers.insert(group_of_[input]);
    producers.erase(-1);
    return producers;
  }

  /// Whether some third group must run after `from` and before `to`.
  bool has_detour(int from, int to) {
    ++search_;
    std::vector<int> stack;
    std::ranges::remove_copy(readers_[from], std::back_inserter(stack), to);
    while (!stack.empty()) {
      const int group = stack.back();
      stack.pop_back();
      if (group == to) return true;
      if (std::exchange(seen_[group], search_) != search_)
        stack.insert(stack.end(), readers_[group].begin(), readers_[group].end());
    }
    return false;
  }

  /// On success `absorbed` is left empty.
  bool try_to_merge(int absorbed, int survivor) {
    std::optional<Group> combined =
        combine_groups(dataflow_, groups_[absorbed], groups_[survivor], target_);
    if (!combined || has_detour(absorbed, survivor) || has_detour(survivor, absorbed)) return false;
    for (const int producer : producers_of(absorbed)) {
      readers_[producer].erase(absorbed);
      readers_[producer].insert(survivor);
    }
    readers_[survivor].merge(readers_[absorbed]);
    readers_[survivor].erase(survivor);
    readers_[absorbed].clear();
    for (const Member& member : std::exchange(groups_[absorbed].members, {}))
      group_of_[member.vertex] = survivor;
    groups_[survivor] = *std::move(combined);
    return true;
  }

  void merge_with_producers(int group) {
    for (const int producer : producers_of(group)) readers_[producer].insert(group);
    std::set<int> refused;
    for (;;) {
      // The latest first: merging with an earlier one would mostly close a cycle.
      const std::set<int> producers = producers_of(group);
      const auto next = std::find_if(producers.rbegin(), producers.rend(),
                                     [&](int producer) { return !refused.contains(producer); });
      if (next == producers.rend()) return;
      if (!try_to_merge(*next, group)) refused.insert(*next);
    }
  }

  void merge_siblings() {
    std::map<int, int> last_reader;  // For each input, a vertex of the last group that read it.
    for (int group = 0; group < std::ssize(groups_); ++group) {
      if (groups_[group].anchor == Kind::matmul) continue;
      for (const int input : inputs_of(group)) {
        const int vertex = groups_[group].members[0].vertex;
        const int sibling =
            group_of_[std::exchange(last_reader.try_emplace(input, vertex).first->second, vertex)];
        if (sibling != group) try_to_merge(sibling, group);
      }
    }
  }

  std::vector<Group> in_running_order() {
    std::vector<std::size_t> waits_for(groups_.size());
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int group = 0; group < std::ssize(groups_); ++group) {
      waits_for[group] = producers_of(group).size();
      if (waits_for[group] == 0 && !groups_[group].members.empty()) ready.push(group);
    }
    std::vector<Group> ordered;
    while (!ready.empty()) {
      const int group = ready.top();
      ready.pop();
      ordered.push_back(std::move(groups_[group]));
      for (const int reader : readers_[group]) {
        if (--waits_for[reader] == 0) ready.push(reader);
      }
    }
    return ordered;
  }

  const Dataflow& dataflow_;
  const ir::Target& target_;
  std::vector<Group> groups_;
  std::vector<int> group_of_;
  /// Among the groups visited so far, which are all that a path between two of them can cross.
  std::vector<std::set<int>> readers_;
  std::vector<int> seen_;
  int search_ = 0;
};

}  // namespace

std::vector<Group> merge_groups(const Dataflow& dataflow, std::vector<Group> groups,
                                const ir::Target& target) {
  return Merger(dataflow, std::move(groups), target).run();
}

}  // namespace kiln::graph
