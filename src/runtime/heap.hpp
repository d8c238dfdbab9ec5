#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "runtime/block.hpp"

namespace kiln::runtime {

/// One allocation from the system, which its blocks tile.
struct Segment {
  std::size_t bytes;
  std::function<void()> release;
  std::uint64_t serial = 0;
};

/// A pool's free blocks: best fit, with splitting and merging. It takes no lock, and never calls a
/// driver.
class Heap {
 public:
  struct Request {
    std::size_t bytes;
    /// Null for the host.
    const Timeline* timeline;
    /// A small block that lives long would keep all of a larger segment from the system.
    std::size_t largest_segment = SIZE_MAX;
    /// The same for a segment that has no other block in use.
    std::size_t largest_idle_segment = SIZE_MAX;
  };

  explicit Heap(bool can_split) : can_split_(can_split) {}

  /// Whether work on `timeline` may have a freed block at once.
  static bool is_ready(const Block& block, const Timeline* timeline);

  /// Null if none fits and is ready.
  Block* take(const Request& request);
  /// Frees what `block` has past `bytes`.
  void shrink(Block& block, std::size_t bytes);
  void put(Block* block);
  /// Merges the neighbours that different streams freed: those that have finished since, or all.
  void merge_all(bool across_streams);

  /// The last point of each stream that holds a block back from `timeline`.
  std::vector<Fence> pending_fences(const Timeline* timeline) const;
  /// Removes whole free segments that `may_go`, the largest first, until they have `bytes`.
  std::vector<Block*> take_segments(std::size_t bytes,
                                    const std::function<bool(const Block&)>& may_go);

 private:
  struct Smaller {
    using is_transparent = void;
    bool operator()(const Block* a, const Block* b) const;
    bool operator()(const Block* a, std::size_t bytes) const { return a->bytes < bytes; }
  };

  /// Merges `block`, which is not listed, with the neighbours that it can.
  Block* merge(Block* block, bool across_streams);

  bool can_split_;
  std::set<Block*, Smaller> free_;
};

}  // namespace kiln::runtime
