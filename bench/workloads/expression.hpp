#pragma once

#include <cstdint>
#include <functional>
#include <kiln/kiln.hpp>
#include <utility>
#include <vector>

#include "common/reference.hpp"
#include "common/workload.hpp"

// What the workloads share whose inputs are drawn on the device, and only sampled by the host.
namespace bench {

inline kiln::Tensor draw_normal(const Sizes& shape, RandomData& random) {
  return kiln::random::normal(kiln::random::key(random.next()), shape);
}

/// Keeps the making of an input out of the timed calls.
inline kiln::Tensor evaluated(kiln::Tensor x) {
  kiln::eval(x);
  return x;
}

/// Reads back only the elements at these row-major positions.
inline reference::Values gather(const kiln::Tensor& x, const std::vector<std::size_t>& positions) {
  const std::vector<std::int64_t> indices(positions.begin(), positions.end());
  // Widened on the host, as not every device has f64.
  const auto values = take(reshape(x, {-1}), kiln::asarray(indices)).to_vector<float>();
  return {values.begin(), values.end()};
}

/// A pure function of inputs that stay on the device.
class Expression final : public Workload {
 public:
  using ErrorOf = std::function<double(const kiln::Tensor& result)>;

  Expression(std::function<kiln::Tensor()> record, ErrorOf error_of, double tolerance)
      : record_(std::move(record)), error_of_(std::move(error_of)), tolerance_(tolerance) {}

  void call() override {
    result_ = record_();
    kiln::eval(result_);
  }

  Checks check() override { return {{"result", error_of_(result_), tolerance_}}; }

 private:
  std::function<kiln::Tensor()> record_;
  ErrorOf error_of_;
  double tolerance_;
  kiln::Tensor result_;
};

}  // namespace bench
