#pragma once

#include <functional>
#include <memory>

#include "kiln/runtime/stream.hpp"

namespace kiln {

/// Launches, copies, fills and callbacks that were captured once, to be replayed as a whole: a CUDA
/// graph, or a list elsewhere. It keeps the containers' memory that it uses alive.
class LaunchGraph {
 public:
  /// Runs `body` with a stream that is current in it, and that records its work without doing it.
  /// Nothing in `body` may wait for that stream, or evaluate a tensor on it.
  explicit LaunchGraph(const std::function<void(const Stream&)>& body,
                       Device device = default_device());

  /// Queues the work on `stream`, which is of the same device.
  void replay(const Stream& stream) const;
  /// On the current stream.
  void replay() const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

}  // namespace kiln
