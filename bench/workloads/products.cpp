#include <cmath>
#include <functional>

#include "common/product_check.hpp"
#include "workloads/expression.hpp"
#include "workloads/tolerance.hpp"
#include "workloads/workloads.hpp"

namespace bench {
namespace {

using namespace kiln;

/// The operands of a product, as they are stored.
struct Operands {
  ProductShape shape;
  Tensor a, b;

  Tensor product() const {
    return matmul(shape.a_transposed ? matrix_transpose(a) : a,
                  shape.b_transposed ? matrix_transpose(b) : b);
  }
};

/// `draw` makes a tensor of the given sizes.
template <class Draw>
Operands draw_operands(const ProductShape& shape, Draw draw) {
  const auto operand = [&](std::size_t rows, std::size_t columns, bool is_transposed) {
    Sizes sizes = is_transposed ? Sizes{columns, rows} : Sizes{rows, columns};
    if (shape.batch > 1) sizes.insert(sizes.begin(), shape.batch);
    return evaluated(draw(sizes));
  };
  return {shape, operand(shape.m, shape.k, shape.a_transposed),
          operand(shape.k, shape.n, shape.b_transposed)};
}

std::unique_ptr<Workload> product_workload(const Operands& operands, std::function<Tensor()> record,
                                           const std::function<double(ProductSample)>& error_of,
                                           RandomData& random) {
  const auto sampled_error = [=](const Tensor& result) mutable {
    return error_of(sample_product(operands.shape, std::bind_front(gather, operands.a),
                                   std::bind_front(gather, operands.b),
                                   std::bind_front(gather, result), random));
  };
  const double tolerance = is_half(operands.a.dtype()) ? bf16_tolerance : f32_product_tolerance();
  return std::make_unique<Expression>(std::move(record), sampled_error, tolerance);
}

std::unique_ptr<Workload> normal_product(const ProductShape& shape, DType type,
                                         RandomData& random) {
  const Operands operands = draw_operands(
      shape, [&](const Sizes& sizes) { return astype(draw_normal(sizes, random), type); });
  return product_workload(
      operands, [=] { return operands.product(); }, error_in_norm, random);
}

template <DType Type>
std::unique_ptr<Workload> square_product(const Sizes& sizes, RandomData& random) {
  return normal_product(ProductShape::square(sizes[0]), Type, random);
}

std::unique_ptr<Workload> any_product(const Sizes& sizes, RandomData& random) {
  const std::size_t layout = sizes[4];
  if (layout > 4) throw std::invalid_argument("LAYOUT is 1 (NN), 2 (TN), 3 (NT) or 4 (TT)");
  const ProductShape shape{sizes[0], sizes[1], sizes[2], sizes[3], layout % 2 == 0, layout > 2};
  return normal_product(shape, DType::f32, random);
}

/// Data that a split into two f16 pieces cannot hold.
std::unique_ptr<Workload> spread_product(const Sizes& sizes, RandomData& random) {
  const Operands operands = draw_operands(ProductShape::square(sizes[0]), [&](const Sizes& shape) {
    const Tensor signs = sign(draw_normal(shape, random));
    return signs * exp(4 * draw_normal(shape, random));
  });
  return product_workload(
      operands, [=] { return operands.product(); }, worst_element_error, random);
}

std::unique_ptr<Workload> product_with_gelu(const Sizes& sizes, RandomData& random) {
  // Gives the product a variance of 1, so that the bias and GELU's curve both show in the check.
  const double deviation = std::pow(sizes[0], -0.25);
  const Operands operands = draw_operands(ProductShape::square(sizes[0]), [&](const Sizes& shape) {
    return astype(draw_normal(shape, random) * deviation, DType::bf16);
  });
  const Tensor bias = evaluated(astype(draw_normal(sizes, random), DType::bf16));
  const auto error_of = [biases = bias.to_vector<float>()](ProductSample sample) {
    for (ProductElement& element : sample) {
      element.expected = reference::gelu(element.expected + biases[element.column]);
    }
    return error_in_norm(sample);
  };
  return product_workload(
      operands, [=] { return gelu(operands.product() + bias); }, error_of, random);
}

}  // namespace

std::vector<WorkloadType> product_workloads() {
  return {
      {"matmul-f32", "SIDE", square_product<DType::f32>},
      {"matmul-spread", "SIDE", spread_product},
      {"matmul-bf16", "SIDE", square_product<DType::bf16>},
      {"matmul-bf16-gelu", "SIDE", product_with_gelu},
      {"product", "BATCHxMxNxKxLAYOUT", any_product},
  };
}

}  // namespace bench
