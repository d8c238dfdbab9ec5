#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "backend/cuda/driver_api.hpp"
#include "runtime/backend.hpp"

namespace kiln::cuda {

/// Launches work that a library chooses.
struct LibraryModule : runtime::Module {
  virtual void launch(CUstream stream, std::span<const std::uint64_t> arguments) const = 0;
};

struct CudaModule final : runtime::Module {
  CUfunction function = nullptr;
  unsigned block_threads = 0;
  unsigned dynamic_shared_bytes = 0;
  std::vector<ir::TensorMap> tensor_maps;
};

void launch_kernel(const Context& context, CUstream stream, const runtime::Launch& launch);

/// A chain of kernels as a CUDA graph. A replay updates only the nodes whose arguments changed.
class Graph {
 public:
  Graph(const Context& context, std::span<const runtime::Launch> launches);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  void replay(CUstream stream, std::span<const runtime::Launch> launches);

 private:
  struct Node {
    CUgraphNode handle = nullptr;
    std::int64_t blocks = 0;
    std::vector<std::uint64_t> arguments;
  };

  explicit Graph(const Context& context) : context_(context) {}

  const Context& context_;
  CUgraph graph_ = nullptr;
  CUgraphExec executable_ = nullptr;
  std::mutex mutex_;
  std::vector<Node> nodes_;
};

/// Two graphs that take turns. A loop holds its last result while it computes the next, so its
/// addresses alternate, and then neither graph needs an update.
class GraphPair final : public runtime::Recording {
 public:
  GraphPair(const Context& context, std::span<const runtime::Launch> launches)
      : graphs_{{{context, launches}, {context, launches}}} {}

  void replay(CUstream stream, std::span<const runtime::Launch> launches) {
    graphs_.at(turn_++ % 2).replay(stream, launches);
  }

 private:
  std::array<Graph, 2> graphs_;
  std::atomic<unsigned> turn_ = 0;
};

}  // namespace kiln::cuda
