#include "backend/cuda/launch.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace kiln::cuda {
namespace {

CUtensorMap encode(const DriverApi& api, const ir::TensorMap& map,
                   std::span<const std::uint64_t> words) {
  constexpr cuuint64_t element_bytes = 2;
  const std::array<cuuint64_t, 3> sizes{words[map.row_length], words[map.rows], words[map.steps]};
  const std::array<cuuint64_t, 2> strides{words[map.pitch] * element_bytes,
                                          ir::TensorMap::step * element_bytes};
  const std::array<cuuint32_t, 3> box{ir::TensorMap::box, ir::TensorMap::box, 1};
  const std::array<cuuint32_t, 3> every_element{1, 1, 1};
  CUtensorMap encoded;
  api.check(api.cuTensorMapEncodeTiled(
                &encoded, CU_TENSOR_MAP_DATA_TYPE_UINT16, 3,
                std::bit_cast<void*>(words[map.buffer]), sizes.data(), strides.data(), box.data(),
                every_element.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
            "describing a matrix");
  return encoded;
}

/// A launch as the driver takes it: each argument by its address, of which it reads the low bytes.
class Described {
 public:
  Described(const DriverApi& api, const runtime::Launch& launch) {
    const auto& module = static_cast<const CudaModule&>(*launch.module);
    for (const ir::TensorMap& map : module.tensor_maps)
      maps_.push_back(encode(api, map, launch.arguments));
    addresses_.reserve(launch.arguments.size() + maps_.size());
    for (const std::uint64_t& word : launch.arguments)
      addresses_.push_back(const_cast<std::uint64_t*>(&word));
    for (CUtensorMap& map : maps_) addresses_.push_back(&map);
    node = {module.function,
            static_cast<unsigned>(launch.blocks),
            1,
            1,
            module.block_threads,
            1,
            1,
            module.dynamic_shared_bytes,
            addresses_.data()};
  }

  CUDA_KERNEL_NODE_PARAMS node;

 private:
  std::vector<CUtensorMap> maps_;
  std::vector<void*> addresses_;
};

}  // namespace

void launch_kernel(const Context& context, CUstream stream, const runtime::Launch& launch) {
  const Current cuda(context);
  if (const auto* library = dynamic_cast<const LibraryModule*>(launch.module))
    return library->launch(stream, launch.arguments);
  const Described described(context.api, launch);
  const CUDA_KERNEL_NODE_PARAMS& kernel = described.node;
  CUlaunchAttribute overlap{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  overlap.value.programmaticStreamSerializationAllowed = 1;
  CUlaunchConfig config{kernel.gridDimX,       1,      1,       kernel.blockDimX, 1, 1,
                        kernel.sharedMemBytes, stream, &overlap};
  config.numAttrs = context.has_dependent_launch ? 1 : 0;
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
  for (const runtime::Launch& launch : launches) {
    Node node{nullptr, launch.blocks, {launch.arguments.begin(), launch.arguments.end()}};
    const Described kernel(context_.api, launch);
    cuda->check(cuda->cuGraphAddKernelNode(&node.handle, graph_, nullptr, 0, &kernel.node),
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
  for (std::size_t i = 0; i < nodes_.size(); ++i) {
    const runtime::Launch& launch = launches[i];
    Node& node = nodes_[i];
    if (node.blocks == launch.blocks && std::ranges::equal(node.arguments, launch.arguments))
      continue;
    // Launches that are already queued keep the arguments that they had.
    const Described kernel(context_.api, launch);
    cuda->check(cuda->cuGraphExecKernelNodeSetParams(executable_, node.handle, &kernel.node),
                "updating a graph");
    node.blocks = launch.blocks;
    std::ranges::copy(launch.arguments, node.arguments.begin());
  }
  cuda->check(cuda->cuGraphLaunch(executable_, stream), "launching a graph");
}

}  // namespace kiln::cuda
