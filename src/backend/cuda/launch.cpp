#include "backend/cuda/launch.hpp"

#include <algorithm>

namespace kiln::cuda {
namespace {

/// The driver takes each argument by its address, and reads as many low bytes as it needs.
CUDA_KERNEL_NODE_PARAMS describe(const runtime::Launch& launch, std::vector<void*>& addresses) {
  const auto& module = static_cast<const CudaModule&>(*launch.module);
  addresses.resize(launch.arguments.size());
  std::ranges::transform(launch.arguments, addresses.begin(), [](const std::uint64_t& word) {
    return const_cast<std::uint64_t*>(&word);
  });
  return {
      module.function, static_cast<unsigned>(launch.blocks), 1, 1, module.block_threads, 1, 1, 0,
      addresses.data()};
}

}  // namespace

void launch_kernel(const Context& context, CUstream stream, const runtime::Launch& launch) {
  std::vector<void*> addresses;
  const CUDA_KERNEL_NODE_PARAMS kernel = describe(launch, addresses);
  CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{kernel.gridDimX,
                              1,
                              1,
                              kernel.blockDimX,
                              1,
                              1,
                              0,
                              stream,
                              &overlap,
                              context.has_dependent_launch ? 1U : 0U};
  const Current cuda(context);
  cuda->check(cuda->cuLaunchKernelEx(&config, kernel.func, kernel.kernelParams, nullptr),
              "launching a kernel");
}

// Delegates, so that the destructor cleans up if this throws.
Graph::Graph(const Context& context, std::span<const runtime::Launch> launches) : Graph(context) {
  const Current cuda(context_);
  cuda->check(cuda->cuGraphCreate(&graph_, 0), "creating a graph");
  CUgraphEdgeData edge{};
  if (context.has_dependent_launch) {
    edge.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
    edge.type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  }
  std::vector<void*> addresses;
  for (const runtime::Launch& launch : launches) {
    Node node{nullptr, launch.blocks, {launch.arguments.begin(), launch.arguments.end()}};
    const CUDA_KERNEL_NODE_PARAMS kernel = describe(launch, addresses);
    cuda->check(cuda->cuGraphAddKernelNode(&node.handle, graph_, nullptr, 0, &kernel),
                "adding a kernel to a graph");
    if (!nodes_.empty()) {
      cuda->check(
          cuda->cuGraphAddDependencies_v2(graph_, &nodes_.back().handle, &node.handle, &edge, 1),
          "ordering a graph");
    }
    nodes_.push_back(std::move(node));
  }
  cuda->check(cuda->cuGraphInstantiateWithFlags(&executable_, graph_, 0), "instantiating a graph");
}

Graph::~Graph() {
  const Current cuda(context_);
  if (executable_ != nullptr) cuda->cuGraphExecDestroy(executable_);
  if (graph_ != nullptr) cuda->cuGraphDestroy(graph_);
}

void Graph::replay(CUstream stream, std::span<const runtime::Launch> launches) {
  const std::lock_guard lock(mutex_);
  const Current cuda(context_);
  std::vector<void*> addresses;
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const runtime::Launch& launch = launches[i];
    Node& node = nodes_[i];
    if (node.blocks == launch.blocks && std::ranges::equal(node.arguments, launch.arguments))
      continue;
    // Launches that are already queued keep the arguments that they had.
    const CUDA_KERNEL_NODE_PARAMS kernel = describe(launch, addresses);
    cuda->check(cuda->cuGraphExecKernelNodeSetParams(executable_, node.handle, &kernel),
                "updating a graph");
    node.blocks = launch.blocks;
    std::ranges::copy(launch.arguments, node.arguments.begin());
  }
  cuda->check(cuda->cuGraphLaunch(executable_, stream), "launching a graph");
}

}  // namespace kiln::cuda
