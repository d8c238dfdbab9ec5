// Large products beside SGEMM, which is taken to be one running f32 sum of fused multiply-adds.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "support/checks.hpp"

namespace kiln::test {
namespace {

using Draw = std::function<float(int line, int k)>;

/// `count` rows of A or columns of B.
struct Lines {
  Lines(int line_count, int line_depth, const Draw& draw) : count(line_count), depth(line_depth) {
    for (int line = 0; line < count; ++line) {
      for (int k = 0; k < depth; ++k) values.push_back(draw(line, k));
    }
  }

  const float* operator[](int line) const {
    return &values[static_cast<std::size_t>(line) * depth];
  }

  /// As `[count, depth]`, stored that way round or the other.
  Tensor upload(DType type, bool along_depth) const {
    const Tensor x = astype(asarray(values, {count, depth}), type);
    Tensor stored = along_depth ? x : matrix_transpose(contiguous(matrix_transpose(x)));
    eval(stored);
    return stored;
  }

  int count;
  int depth;
  std::vector<float> values;
};

/// Each error is relative to its element of `|A| * |B|`. Unweighted, the norm of spread data would
/// be the rounding of its one largest element, which is luck.
struct Errors {
  void add(double actual, double exact, double magnitude) {
    const double error = actual == exact ? 0 : std::abs(actual - exact) / magnitude;
    squares += error * error;
    worst = std::max(worst, error);
  }

  double squares = 0;
  double worst = 0;
};

class BigProduct : public testing::TestWithParam<MatmulEngine> {
 protected:
  void SetUp() override {
    if (GetParam() != MatmulEngine::fastest && !runs_on("cuda"))
      GTEST_SKIP() << "only CUDA has several engines";
    set_matmul_options({.engine = GetParam()});
    try {
      if (GetParam() == MatmulEngine::cublas) eval(matmul(ones({2, 2}), ones({2, 2})));
    } catch (const DeviceError& error) {
      if (!mentions(error.what(), {"install cuBLAS"})) throw;
      GTEST_SKIP() << error.what();
    }
  }
  void TearDown() override { set_matmul_options({}); }

  /// Visits some rows, spread over every tile, and all their columns.
  static void for_sample(const Lines& a, const Lines& b,
                         const std::function<void(int, int)>& visit) {
    for (int i = a.count - 1; i >= 0; i -= a.depth > 100'000 ? 61 : 37) {
      for (int j = 0; j < b.count; ++j) visit(i, j);
    }
  }

  /// At most `factor` times SGEMM's error, with NaN and infinity in the same places.
  static void expect_as_good_as_sgemm(const Lines& a, const Lines& b, double factor = 2,
                                      int layout = 1) {
    const std::vector<float> product =
        matmul(a.upload(DType::f32, layout % 2 == 1),
               matrix_transpose(b.upload(DType::f32, layout / 2 == 1)))
            .to_vector<float>();
    Errors kiln;
    Errors sgemm;
    int misplaced = 0;
    for_sample(a, b, [&](int i, int j) {
      double exact = 0;
      double magnitude = 0;
      float running = 0;
      for (int k = 0; k < a.depth; ++k) {
        const double term = static_cast<double>(a[i][k]) * b[j][k];
        exact += term;
        magnitude += std::abs(term);
        running = std::fma(a[i][k], b[j][k], running);
      }
      const float actual = product[static_cast<std::size_t>(i) * b.count + j];
      if (std::isfinite(running) && std::isfinite(actual)) {
        kiln.add(actual, exact, magnitude);
        sgemm.add(running, exact, magnitude);
      } else if (actual != running && !(std::isnan(actual) && std::isnan(running))) {
        ++misplaced;
      }
    });
    EXPECT_EQ(misplaced, 0);
    EXPECT_LE(std::sqrt(kiln.squares), factor * std::sqrt(sgemm.squares));
    EXPECT_LE(kiln.worst, factor * sgemm.worst);
  }

  void expect_as_good_as_sgemm(const Draw& a, const Draw& b) const {
    expect_as_good_as_sgemm({m, depth, a}, {n, depth, b});
  }

  /// Only for data on which SGEMM makes no error.
  void expect_exact(const Draw& a, const Draw& b) const {
    expect_as_good_as_sgemm({m, depth, a}, {n, depth, b}, 0);
    expect_as_good_as_sgemm({m, depth, b}, {n, depth, a}, 0);
  }

  Draw normal(double scale = 1) {
    return [this, scale](int, int) {
      return static_cast<float>(scale * std::normal_distribution<double>()(engine));
    };
  }
  Draw spread() {
    return [this](int, int) { return std::copysign(std::exp(4 * normal()(0, 0)), normal()(0, 0)); };
  }
  Draw integers(int most) {
    return [this, most](int, int) {
      return static_cast<float>(std::uniform_int_distribution(-most, most)(engine));
    };
  }
  Draw sometimes(double chance, const Draw& draw) {
    return [this, chance, draw](int line, int k) {
      return std::bernoulli_distribution(chance)(engine) ? draw(line, k) : 0;
    };
  }

  // On CUDA, large enough for tensor cores, and not a whole number of tiles.
  const bool is_cuda = runs_on("cuda");
  const int m = is_cuda ? 1403 : 150;
  const int n = is_cuda ? 1160 : 136;
  const int depth = 520;
  std::mt19937 engine{3};
};

INSTANTIATE_TEST_SUITE_P(Engines, BigProduct,
                         testing::Values(MatmulEngine::fastest, MatmulEngine::mma_sync,
                                         MatmulEngine::fma, MatmulEngine::cublas));

TEST_P(BigProduct, OfNormalAndOfSpreadDataInEveryLayout) {
  for (int layout = 0; layout < 4; ++layout) {
    expect_as_good_as_sgemm({m, depth, normal()}, {n, depth, normal()}, 2, layout);
    expect_as_good_as_sgemm({m, depth, spread()}, {n, depth, spread()}, 2, layout);
  }
}

TEST_P(BigProduct, OfPositiveData) {
  const Draw positive = [&](int, int) { return std::uniform_real_distribution<float>()(engine); };
  expect_as_good_as_sgemm(positive, positive);
  // The least depth that tensor cores take, where SGEMM errs least.
  for (const Draw& draw : {positive, normal()})
    expect_as_good_as_sgemm({2 * m, 64, draw}, {2 * n, 64, draw});
}

TEST_P(BigProduct, OfCancellingData) {
  expect_as_good_as_sgemm(
      [&](int, int) { return 1000 + normal()(0, 0); },
      [&](int, int k) { return (k % 2 == 0 ? 1.0F : -1.0F) + normal(1e-3)(0, 0); });
}

TEST_P(BigProduct, OfSparseData) {
  for (const double chance : {0.002, 0.03, 0.19, 0.5})
    expect_as_good_as_sgemm(sometimes(chance, normal()), sometimes(chance, normal()));
  expect_as_good_as_sgemm(sometimes(0.035, normal()), normal());
}

TEST_P(BigProduct, OfLinesOfVeryDifferentSizes) {
  const Draw graded = [&](int line, int) { return normal(std::ldexp(1, line % 80 - 40))(0, 0); };
  expect_as_good_as_sgemm(graded, graded);
  // Each factor's tiny elements meet the other's large ones.
  const auto halves = [&](int parity) {
    return [this, parity](int, int k) { return normal(k % 2 == parity ? 1e-12 : 1)(0, 0); };
  };
  expect_as_good_as_sgemm(halves(0), halves(1));
}

TEST_P(BigProduct, OfHugeTinyAndSubnormalValues) {
  for (const auto& [a, b] : {std::pair(1e30, 1e-30),
                             {1e30, 1.0},
                             {1e-30, 1.0},
                             {1e-40, 1e10},
                             {1e-21, 1e-21},
                             {1e16, 1e16},
                             {1e-14, 1e-14}}) {
    SCOPED_TRACE(a);
    expect_as_good_as_sgemm(normal(a), normal(b));
  }
}

TEST_P(BigProduct, OfAMillionTerms) {
  const int lines = is_cuda ? 100 : 3;
  const Lines positive(lines, 1 << 20,
                       [&](int, int) { return static_cast<float>(engine()) * 0x1p-32F; });
  Lines centred = positive;
  for (float& value : centred.values) value -= 0.5F;
  expect_as_good_as_sgemm(positive, positive);
  expect_as_good_as_sgemm(centred, centred);
}

TEST_P(BigProduct, WithAOneHotMatrixIsExact) {
  const Draw identity = [&](int line, int k) { return line % depth == k ? 1.0F : 0.0F; };
  const Draw permutation = [&](int line, int k) { return line * 7 % depth == k ? 1.0F : 0.0F; };
  expect_exact(identity, normal());
  expect_exact(permutation, spread());
  expect_exact(permutation, [&](int, int k) { return normal(k % 2 == 0 ? 1e30 : 1e-42)(0, 0); });
}

TEST_P(BigProduct, OfIntegersIsExactBelowTwoToThe24) {
  expect_exact(integers(170), integers(170));
  expect_exact(integers(2048), integers(15));
  expect_exact(integers(30'000), integers(1));
  expect_exact([&](int, int k) { return k == 5 ? 4095.0F : integers(3)(0, 0); },
               [&](int, int k) { return k == 5 ? 4093.0F : integers(3)(0, 0); });
}

TEST_P(BigProduct, PutsNanAndInfinityWhereSgemmDoes) {
  for (const double special : {nan, inf, -inf}) {
    const Draw seeded = [&](int line, int k) {
      return line % 3 == 0 && k == line % 50 ? static_cast<float>(special) : normal()(0, 0);
    };
    expect_as_good_as_sgemm(seeded, sometimes(0.9, normal()));
  }
  const Draw near_overflow = [&](int line, int) {
    return std::abs(normal(line % 2 == 0 ? 1e20 : 1e10)(0, 0));
  };
  expect_as_good_as_sgemm(near_overflow, near_overflow);
}

TEST_P(BigProduct, InTf32IsAsGoodAsElevenBits) {
  set_matmul_options({.allow_tf32 = true, .engine = GetParam()});
  expect_as_good_as_sgemm({m, depth, normal()}, {n, depth, normal()}, 1 << 11);
}

TEST_P(BigProduct, OfDoublesInEveryLayout) {
  SKIP_WITHOUT_F64();
  const Lines a(m, depth, integers(1 << 20));
  const Lines b(n, depth, integers(1 << 20));
  for (int layout = 0; layout < (is_cuda ? 4 : 1); ++layout) {
    const std::vector<double> values =
        (matmul(a.upload(DType::f64, layout % 2 == 0),
                matrix_transpose(b.upload(DType::f64, layout / 2 == 1))) +
         1)
            .to_vector<double>();
    int wrong = 0;
    for_sample(a, b, [&](int i, int j) {
      const double exact = std::inner_product(a[i], a[i] + depth, b[j], 1.0, std::plus<>(),
                                              [](double x, double y) { return x * y; });
      if (values[static_cast<std::size_t>(i) * n + j] != exact) ++wrong;
    });
    EXPECT_EQ(wrong, 0) << "in layout " << layout;
  }
}

TEST_P(BigProduct, OfHalfFloatsInEveryLayout) {
  // Aligned and not; a long depth, which is split between blocks; and each side at its least.
  for (const auto& [rows, columns, k] : {std::array{m + 5, n, depth},
                                         {m, n + 1, depth + 3},
                                         {72, 136, 9000},
                                         {2, 4100, 1100},
                                         {4100, 3, 1032},
                                         {3 * m, 2 * n, 1}}) {
    const Lines a(rows, k, integers(3));
    const Lines b(columns, k, integers(3));
    for (int layout = 0; layout < (is_cuda ? 4 : 1); ++layout) {
      const DType type = layout % 3 == 0 ? DType::bf16 : DType::f16;
      const Tensor product = matmul(a.upload(type, layout % 2 == 0),
                                    matrix_transpose(b.upload(type, layout / 2 == 1)));
      const std::vector<float> values = product.to_vector<float>();
      int wrong = 0;
      for_sample(a, b, [&, columns = columns](int i, int j) {
        const double exact = std::inner_product(a[i], a[i] + a.depth, b[j], 0.0);
        const auto nearest = type == DType::f16 ? static_cast<float>(Float16(exact))
                                                : static_cast<float>(BFloat16(exact));
        if (values[static_cast<std::size_t>(i) * columns + j] != nearest) ++wrong;
      });
      EXPECT_EQ(wrong, 0) << rows << " x " << columns << " x " << k << " in layout " << layout;
    }
  }
}

TEST_P(BigProduct, WithBatchesAndAnEpilogueInPlaceEqualsItsSlices) {
  // Small integers make every order of summation agree. The second range rules out tensor cores for
  // f32.
  for (const auto& [type, most] :
       {std::pair(DType::f32, 4), {DType::f32, 3000}, {DType::bf16, 4}}) {
    const auto draw = [&, type = type](int seed, const Shape& shape, int limit) {
      Tensor x = astype(random::randint(random::key(seed), shape, -limit, limit), type);
      eval(x);
      return x;
    };
    const Tensor a = draw(0, {2, 1, m, depth}, most);
    const Tensor b = draw(1, {3, depth, n}, 4);
    const Tensor bias = draw(2, {n}, 4);
    Tensor state = draw(3, {2, 3, m, n}, 4);
    const auto last_of = [](const Tensor& x) {
      return squeeze(slice(reshape(x, {-1, x.shape()[-2], x.shape()[-1]}), 0, -1, INT64_MAX), 0);
    };
    set_matmul_options({.engine = MatmulEngine::fma});
    const Tensor expected = relu(matmul(last_of(a), last_of(b)) + bias) - last_of(state);
    eval(expected);
    set_matmul_options({.engine = GetParam()});
    state = relu(matmul(a, b) + bias) - state;
    eval(state);
    EXPECT_TRUE(same_bits(last_of(state), expected));
  }
}

}  // namespace
}  // namespace kiln::test
