#include "backend/opencl/address_space.hpp"

namespace kiln::opencl {

using runtime::Address;

Address AddressSpace::add(cl_mem buffer, void* mapped) {
  check(api().clRetainMemObject(buffer), "retaining memory");
  const std::lock_guard lock(mutex_);
  std::uint64_t& number = numbers_[buffer];
  if (number == 0) {
    if (unused_numbers_.empty()) {
      unused_numbers_.push_back(entries_.size());
      entries_.emplace_back();
    }
    number = unused_numbers_.back();
    unused_numbers_.pop_back();
    entries_[number].start = {buffer, static_cast<std::byte*>(mapped)};
  }
  ++entries_[number].count;
  return number << offset_bits;
}

void AddressSpace::remove(Address address) {
  std::unique_lock lock(mutex_);
  Entry& entry = entries_[address >> offset_bits];
  cl_mem buffer = entry.start.buffer;
  if (--entry.count == 0) {
    numbers_.erase(buffer);
    unused_numbers_.push_back(address >> offset_bits);
  }
  lock.unlock();
  api().clReleaseMemObject(buffer);
}

AddressSpace::Place AddressSpace::find(Address address) {
  const std::lock_guard lock(mutex_);
  Place place = entries_[address >> offset_bits].start;
  place.offset = address & ((cl_ulong{1} << offset_bits) - 1);
  if (place.mapped != nullptr) place.mapped += place.offset;
  return place;
}

}  // namespace kiln::opencl
