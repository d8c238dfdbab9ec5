#pragma once

#include <mutex>
#include <vector>

#include "backend/opencl/opencl_api.hpp"
#include "runtime/backend.hpp"

namespace kiln::opencl {

/// OpenCL 1.2 has no pointers, so an address is a buffer's number above a byte offset.
class AddressSpace {
 public:
  runtime::Address add(cl_mem buffer);
  cl_mem remove(runtime::Address address);
  cl_mem buffer_of(runtime::Address address);
  static cl_ulong offset_of(runtime::Address address) {
    return address & ((cl_ulong{1} << offset_bits) - 1);
  }

 private:
  static constexpr int offset_bits = 40;

  std::mutex mutex_;
  std::vector<cl_mem> buffers_{nullptr};
  std::vector<std::uint64_t> unused_numbers_;
};

struct OpenclModule final : runtime::Module {
  cl_kernel kernel = nullptr;
  std::size_t block_threads = 0;
  std::vector<ir::Parameter> parameters;
  /// A kernel object holds its arguments until it is enqueued.
  mutable std::mutex mutex;
};

std::shared_ptr<runtime::Queue> make_queue(cl_context context, cl_device_id device,
                                           AddressSpace& addresses);

}  // namespace kiln::opencl
