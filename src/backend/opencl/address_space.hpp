#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <vector>

#include "backend/opencl/opencl_api.hpp"
#include "runtime/backend.hpp"

namespace kiln::opencl {

/// OpenCL 1.2 has no pointers, so an address is a buffer's number above a byte offset.
class AddressSpace {
 public:
  struct Place {
    cl_mem buffer = nullptr;
    /// Of pinned memory, which stays mapped, so that only the host may touch it.
    std::byte* mapped = nullptr;
    cl_ulong offset = 0;
  };

  /// Retains the buffer. Adding one again gives the same address, and takes another `remove`.
  runtime::Address add(cl_mem buffer, void* mapped);
  void remove(runtime::Address address);
  Place find(runtime::Address address);

 private:
  static constexpr int offset_bits = 40;

  struct Entry {
    Place start;
    int count = 0;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_{1};
  std::map<cl_mem, std::uint64_t> numbers_;
  std::vector<std::uint64_t> unused_numbers_;
};

}  // namespace kiln::opencl
