#include <cmath>
#include <functional>
#include <kiln/kiln.hpp>
#include <utility>

#include "common/reference.hpp"
#include "workloads/workloads.hpp"

namespace bench {
namespace {

using namespace kiln;
using reference::Values;

constexpr std::size_t sampled_elements = 1 << 16;
constexpr std::size_t sampled_lines = 32;

/// Random values on the device, with a copy on the host for the reference.
struct Input {
  std::vector<float> host;
  Tensor tensor;

  Input(const Sizes& shape, RandomData& random, DType type = DType::f32, double mean = 0)
      : host(random.normal(Shape(shape).count(), 1, mean)), tensor(asarray(host, shape)) {
    if (type == DType::f32) return;
    tensor = astype(tensor, type);
    eval(tensor);
    host = tensor.to_vector<float>();
  }
};

/// A row or a column of a row-major matrix.
struct Line {
  std::size_t first, stride, length;

  static Line along(int axis, std::size_t index, const Sizes& shape) {
    return axis == 1 ? Line{index * shape[1], 1, shape[1]} : Line{index, shape[1], shape[0]};
  }

  Values of(const std::vector<float>& matrix) const {
    Values values(length);
    for (std::size_t i = 0; i < length; ++i) values[i] = matrix.at(first + i * stride);
    return values;
  }
};

/// The positions of a result that are checked, each with its value in double precision.
using Expected = std::vector<std::pair<std::size_t, double>>;

template <class ValueAt>
Expected sample_elements(std::size_t size, RandomData& random, ValueAt value_at,
                         std::size_t count = sampled_elements) {
  Expected expected;
  for (const std::size_t i : random.sample(size, count)) expected.emplace_back(i, value_at(i));
  return expected;
}

template <class ValuesOf>
Expected sample_lines(const Sizes& shape, int axis, RandomData& random, ValuesOf values_of) {
  Expected expected;
  for (const std::size_t index : random.sample(shape[1 - axis], sampled_lines)) {
    const Line line = Line::along(axis, index, shape);
    const Values values = values_of(line);
    for (std::size_t i = 0; i < line.length; ++i) {
      expected.emplace_back(line.first + i * line.stride, values[i]);
    }
  }
  return expected;
}

class Expression final : public Workload {
 public:
  Expression(std::function<Tensor()> record, Expected expected)
      : record_(std::move(record)), expected_(std::move(expected)) {}

  void call() override {
    result_ = record_();
    eval(result_);
  }

  Checks check() override {
    const std::vector<float> actual = result_.to_vector<float>();
    RelativeError error;
    for (const auto& [position, value] : expected_) error.add(actual.at(position), value);
    return {{"result", error.value(), is_half(result_.dtype()) ? bf16_tolerance : f32_tolerance}};
  }

 private:
  std::function<Tensor()> record_;
  Expected expected_;
  Tensor result_;
};

std::unique_ptr<Workload> chain(const Sizes& sizes, RandomData& random) {
  const Input first(sizes, random), second(sizes, random), third(sizes, random);
  return std::make_unique<Expression>(
      [a = first.tensor, b = second.tensor, c = third.tensor] {
        return tanh(a * b + c) * sigmoid(a) + sqrt(abs(b));
      },
      sample_elements(sizes[0], random, [&](std::size_t i) {
        const double a = first.host[i], b = second.host[i], c = third.host[i];
        return std::tanh(a * b + c) / (1 + std::exp(-a)) + std::sqrt(std::abs(b));
      }));
}

/// Moves the bytes of a copy, and cannot be optimised away as one could.
std::unique_ptr<Workload> negate(const Sizes& sizes, RandomData& random) {
  const Input input(sizes, random);
  return std::make_unique<Expression>(
      [x = input.tensor] { return -x; },
      sample_elements(sizes[0], random, [&](std::size_t i) { return -input.host[i]; }));
}

std::unique_ptr<Workload> sum_all(const Sizes& sizes, RandomData& random) {
  // The mean keeps the total clear of zero, where a relative error would say nothing.
  const Input input(sizes, random, DType::f32, 8 / std::sqrt(sizes[0]));
  const double total = std::accumulate(input.host.begin(), input.host.end(), 0.0);
  return std::make_unique<Expression>([x = input.tensor] { return sum(x); }, Expected{{0, total}});
}

template <int Axis>
std::unique_ptr<Workload> softmax_along(const Sizes& sizes, RandomData& random) {
  const Input input(sizes, random);
  return std::make_unique<Expression>([x = input.tensor] { return softmax(x, Axis); },
                                      sample_lines(sizes, Axis, random, [&](Line line) {
                                        return reference::softmax(line.of(input.host));
                                      }));
}

std::unique_ptr<Workload> add_norm(const Sizes& sizes, RandomData& random) {
  const Input input(sizes, random), residual(sizes, random);
  return std::make_unique<Expression>(
      [x = input.tensor, r = residual.tensor] { return layer_norm(x + r); },
      sample_lines(sizes, 1, random, [&](Line row) {
        Values x = row.of(input.host);
        std::ranges::transform(x, row.of(residual.host), x.begin(), std::plus());
        return reference::layer_norm(x);
      }));
}

std::unique_ptr<Workload> transpose(const Sizes& sizes, RandomData& random) {
  const Input input(sizes, random);
  const std::size_t rows = sizes[0], columns = sizes[1];
  return std::make_unique<Expression>(
      [x = input.tensor] { return contiguous(matrix_transpose(x)); },
      sample_elements(rows * columns, random,
                      [&](std::size_t i) { return input.host[i % rows * columns + i / rows]; }));
}

template <DType Type>
std::unique_ptr<Workload> square_matmul(const Sizes& sizes, RandomData& random) {
  constexpr std::size_t sampled_products = 1024;
  const std::size_t n = sizes[0];
  const Sizes shape{n, n};
  const Input left(shape, random, Type), right(shape, random, Type);
  const auto product_at = [&](std::size_t i) {
    const Values row = Line::along(1, i / n, shape).of(left.host);
    const Values column = Line::along(0, i % n, shape).of(right.host);
    return std::inner_product(row.begin(), row.end(), column.begin(), 0.0);
  };
  return std::make_unique<Expression>([a = left.tensor, b = right.tensor] { return matmul(a, b); },
                                      sample_elements(n * n, random, product_at, sampled_products));
}

}  // namespace

std::vector<WorkloadType> expression_workloads() {
  return {
      {"chain", "LENGTH", chain},
      {"negate", "LENGTH", negate},
      {"sum", "LENGTH", sum_all},
      {"softmax-rows", "ROWSxCOLUMNS", softmax_along<1>},
      {"softmax-cols", "ROWSxCOLUMNS", softmax_along<0>},
      {"add-norm", "ROWSxCOLUMNS", add_norm},
      {"transpose", "ROWSxCOLUMNS", transpose},
      {"matmul-f32", "SIDE", square_matmul<DType::f32>},
      {"matmul-bf16", "SIDE", square_matmul<DType::bf16>},
  };
}

}  // namespace bench
