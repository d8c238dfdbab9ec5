#include <cmath>
#include <functional>
#include <numeric>

#include "common/lines.hpp"
#include "workloads/expression.hpp"
#include "workloads/workloads.hpp"

namespace bench {
namespace {

using namespace kiln;
using reference::Values;
using Positions = std::vector<std::size_t>;

constexpr std::size_t sampled_elements = 1 << 16;
constexpr std::size_t sampled_lines = 32;

Tensor input(const Sizes& shape, RandomData& random) {
  return evaluated(draw_normal(shape, random));
}

/// The positions of a result that are checked, and their values in double precision.
struct Expected {
  Positions positions;
  Values values;
};

std::unique_ptr<Workload> expression(std::function<Tensor()> record, const Expected& expected) {
  const auto error_of = [expected](const Tensor& result) {
    return relative_error(gather(result, expected.positions), expected.values);
  };
  return std::make_unique<Expression>(std::move(record), error_of, f32_tolerance);
}

/// `values_at` takes the positions of one whole row (axis 1) or column (axis 0).
template <class ValuesAt>
Expected sample_lines(const Sizes& shape, int axis, RandomData& random, ValuesAt values_at) {
  Expected expected;
  for (const std::size_t index : random.sample(shape[1 - axis], sampled_lines)) {
    const Positions line = positions_of_lines(0, shape[1 - axis], shape[axis], axis == 1, {index});
    const Values values = values_at(line);
    expected.positions.insert(expected.positions.end(), line.begin(), line.end());
    expected.values.insert(expected.values.end(), values.begin(), values.end());
  }
  return expected;
}

std::unique_ptr<Workload> chain(const Sizes& sizes, RandomData& random) {
  const Tensor a = input(sizes, random), b = input(sizes, random), c = input(sizes, random);
  const Positions positions = random.sample(sizes[0], sampled_elements);
  const Values x = gather(a, positions), y = gather(b, positions), z = gather(c, positions);
  Values values(positions.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = std::tanh(x[i] * y[i] + z[i]) / (1 + std::exp(-x[i])) + std::sqrt(std::abs(y[i]));
  }
  return expression([=] { return tanh(a * b + c) * sigmoid(a) + sqrt(abs(b)); },
                    {positions, values});
}

/// Moves the bytes of a copy, and cannot be optimised away as one could.
std::unique_ptr<Workload> negate(const Sizes& sizes, RandomData& random) {
  const Tensor x = input(sizes, random);
  const Positions positions = random.sample(sizes[0], sampled_elements);
  Values values = gather(x, positions);
  std::ranges::transform(values, values.begin(), std::negate());
  return expression([=] { return -x; }, {positions, values});
}

std::unique_ptr<Workload> sum_all(const Sizes& sizes, RandomData& random) {
  // The mean keeps the total clear of zero, where a relative error would say nothing.
  const Tensor x = evaluated(draw_normal(sizes, random) + 8 / std::sqrt(sizes[0]));
  const std::vector<float> values = x.to_vector<float>();
  const double total = std::accumulate(values.begin(), values.end(), 0.0);
  return expression([=] { return sum(x); }, {Positions{0}, Values{total}});
}

template <int Axis>
std::unique_ptr<Workload> softmax_along(const Sizes& sizes, RandomData& random) {
  const Tensor x = input(sizes, random);
  return expression([=] { return softmax(x, Axis); },
                    sample_lines(sizes, Axis, random, [&](const Positions& line) {
                      return reference::softmax(gather(x, line));
                    }));
}

std::unique_ptr<Workload> add_norm(const Sizes& sizes, RandomData& random) {
  const Tensor x = input(sizes, random), r = input(sizes, random);
  return expression([=] { return layer_norm(x + r); },
                    sample_lines(sizes, 1, random, [&](const Positions& row) {
                      Values sums = gather(x, row);
                      std::ranges::transform(sums, gather(r, row), sums.begin(), std::plus());
                      return reference::layer_norm(sums);
                    }));
}

std::unique_ptr<Workload> transpose(const Sizes& sizes, RandomData& random) {
  const Tensor x = input(sizes, random);
  const std::size_t rows = sizes[0], columns = sizes[1];
  const Positions positions = random.sample(rows * columns, sampled_elements);
  Positions sources = positions;
  for (std::size_t& i : sources) i = i % rows * columns + i / rows;
  return expression([=] { return contiguous(matrix_transpose(x)); },
                    {positions, gather(x, sources)});
}

}  // namespace

std::vector<WorkloadType> memory_bound_workloads() {
  return {
      {"chain", "LENGTH", chain},
      {"negate", "LENGTH", negate},
      {"sum", "LENGTH", sum_all},
      {"softmax-rows", "ROWSxCOLUMNS", softmax_along<1>},
      {"softmax-cols", "ROWSxCOLUMNS", softmax_along<0>},
      {"add-norm", "ROWSxCOLUMNS", add_norm},
      {"transpose", "ROWSxCOLUMNS", transpose},
  };
}

}  // namespace bench
