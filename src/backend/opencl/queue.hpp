#pragma once

#include <mutex>
#include <vector>

#include "backend/opencl/address_space.hpp"

namespace kiln::opencl {

struct OpenclModule final : runtime::Module {
  cl_kernel kernel = nullptr;
  std::size_t block_threads = 0;
  std::vector<ir::Parameter> parameters;
  /// A kernel object holds its arguments until it is enqueued.
  mutable std::mutex mutex;
};

/// Takes over one reference to `queue`.
std::unique_ptr<runtime::Queue> make_queue(cl_context context, cl_command_queue queue,
                                           AddressSpace& addresses);

}  // namespace kiln::opencl
