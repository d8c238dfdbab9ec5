#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/check.hpp"
#include "common/random_data.hpp"

namespace bench {

using Sizes = std::vector<std::size_t>;

/// A piece of work, with its inputs ready on the device.
class Workload {
 public:
  virtual ~Workload() = default;

  /// Does the work once. This is what is timed; it need not wait for the device.
  virtual void call() = 0;
  /// Runs after the timing, so that it sees the same warmed-up code.
  virtual Checks check() = 0;
};

struct WorkloadType {
  std::string_view name;
  /// What each size means, as in `ROWSxCOLUMNS`.
  std::string_view size_names;
  std::function<std::unique_ptr<Workload>(const Sizes&, RandomData&)> make;

  std::string usage() const { return std::string(name) + ":" + std::string(size_names); }
};

template <class T>
std::unique_ptr<Workload> make(const Sizes& sizes, RandomData& random) {
  return std::make_unique<T>(sizes, random);
}

/// Empty unless `text` is positive integers joined by `x`.
inline Sizes parse_sizes(std::string_view text) {
  Sizes sizes;
  const char* const end = text.data() + text.size();
  for (const char* next = text.data();; ++next) {
    std::size_t size = 0;
    next = std::from_chars(next, end, size).ptr;
    if (size == 0 || (next != end && *next != 'x')) return {};
    sizes.push_back(size);
    if (next == end) return sizes;
  }
}

/// Makes the workload for a case such as `softmax-rows:4096x2048`.
inline std::unique_ptr<Workload> make_workload(std::span<const WorkloadType> types,
                                               std::string_view spec, RandomData& random) {
  const std::string_view name = spec.substr(0, spec.find(':'));
  const auto type = std::ranges::find(types, name, &WorkloadType::name);
  if (type == types.end()) throw std::invalid_argument("no such workload; see --help");

  const Sizes sizes = parse_sizes(spec.substr(std::min(name.size() + 1, spec.size())));
  if (std::ssize(sizes) != std::ranges::count(type->size_names, 'x') + 1) {
    throw std::invalid_argument("expected " + type->usage() + ", with positive sizes");
  }
  return type->make(sizes, random);
}

}  // namespace bench
