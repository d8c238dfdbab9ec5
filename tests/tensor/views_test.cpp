#include "support/checks.hpp"
#include "support/resources.hpp"

namespace kiln::test {
namespace {

class Views : public testing::Test {
 protected:
  Array values = host::iota({4, 5, 6});
  Tensor x = upload(values);
};

TEST_F(Views, LaunchNothing) {
  const Stats start = stats();
  const Tensor view = flip(slice(matrix_transpose(reshape(x, {20, 6})), 1, 1, 18, 2), 0);
  EXPECT_EQ(broadcast_to(expand_dims(view, 0), {3, 6, 9}).shape(), Shape(3, 6, 9));
  EXPECT_EQ(since(start).kernels_launched, 0U);
  EXPECT_EQ(kernels_to_evaluate(view + 1), 1U);
}

TEST_F(Views, Reshape) {
  EXPECT_TRUE(matches(reshape(x, {-1, 12}), host::reshape(values, {10, 12})));
  EXPECT_TRUE(matches(reshape(upload(7), {1, 1}), {{1, 1}, {7}}));
  EXPECT_TRUE(matches(reshape(upload({{1, 1}, {7}}), {}), 7));
}

TEST_F(Views, ReshapeOtherViews) {
  const std::vector<std::pair<Tensor, Array>> views{
      {permute_dims(x, {2, 0, 1}), host::permute_dims(values, {2, 0, 1})},
      {slice(x, 2, 0, 6, 2), host::slice(values, 2, 0, 6, 2)},
      {flip(x, 1), host::flip(values, 1)},
      {broadcast_to(x, {2, 4, 5, 6}), host::broadcast_to(values, {2, 4, 5, 6})}};
  for (const auto& [view, expected] : views) {
    const std::int64_t count = view.size();
    for (const Shape& shape : {Shape(count), Shape(6, count / 6), Shape(2, 1, count / 2)}) {
      EXPECT_TRUE(matches(reshape(view, shape), host::reshape(expected, shape)))
          << "from " << view.shape();
    }
  }
}

TEST_F(Views, PermuteAxes) {
  EXPECT_TRUE(matches(permute_dims(x, {1, -1, 0}), host::permute_dims(values, {1, 2, 0})));
  EXPECT_TRUE(matches(matrix_transpose(x), host::matrix_transpose(values)));
}

TEST_F(Views, TransposeAcrossTileEdges) {
  for (const Shape& shape : {Shape(1, 70), Shape(64, 128), Shape(515, 1031), Shape(3, 65, 33)}) {
    const Array matrix = host::iota(shape);
    EXPECT_TRUE(
        matches(contiguous(matrix_transpose(upload(matrix))), host::matrix_transpose(matrix)));
  }
}

TEST_F(Views, AddAndRemoveAxes) {
  EXPECT_EQ(expand_dims(x, 0).shape(), Shape(1, 4, 5, 6));
  EXPECT_EQ(expand_dims(x, -1).shape(), Shape(4, 5, 6, 1));
  EXPECT_TRUE(matches(expand_dims(x, -2), host::reshape(values, {4, 5, 1, 6})));
  EXPECT_TRUE(
      matches(squeeze(reshape(x, {1, 120, 1, 1}), {0, -1}), host::reshape(values, {120, 1})));
}

TEST_F(Views, SliceAsPythonDoes) {
  const Tensor digits = upload(host::iota({10}));
  EXPECT_TRUE(holds(slice(digits, 0, 2, 5), {2, 3, 4}));
  EXPECT_TRUE(holds(slice(digits, -1, -3, -1), {7, 8}));
  EXPECT_TRUE(holds(slice(digits, 0, -100, 100, 4), {0, 4, 8}));
  EXPECT_TRUE(holds(slice(digits, 0, 1, INT64_MAX, INT64_MAX), {1}));
  EXPECT_TRUE(holds(slice(digits, 0, 7, 3), {}));
  EXPECT_TRUE(holds(slice(digits, 0, 10, 20), {}));
  EXPECT_TRUE(holds(slice(flip(slice(digits, 0, 1, 10, 2)), 0, 1, 5, 2), {7, 3}));
  EXPECT_TRUE(matches(slice(x, 1, 1, 5, 3), host::slice(values, 1, 1, 5, 3)));
}

TEST_F(Views, Flip) {
  EXPECT_TRUE(matches(flip(x, {0, -1}), host::flip(host::flip(values, 0), 2)));
  EXPECT_TRUE(matches(flip(x), 119 - values));
  EXPECT_TRUE(matches(flip(upload(7)), 7));
}

TEST_F(Views, WorkAtTheHighestRank) {
  const Array deep = host::iota({2, 3, 2, 3, 2, 3, 2, 3});
  const host::AxisList order{7, 5, 3, 1, 6, 4, 2, 0};
  EXPECT_TRUE(matches(permute_dims(flip(upload(deep), 3), order) + 1,
                      host::permute_dims(host::flip(deep, 3), order) + 1));
}

TEST_F(Views, MayBeEmpty) {
  const Tensor empty = slice(x, 1, 2, 2);
  EXPECT_TRUE(matches(exp(flip(matrix_transpose(empty))), {{4, 6, 0}, {}}));
  EXPECT_TRUE(matches(contiguous(reshape(empty, {3, -1})), {{3, 0}, {}}));
  EXPECT_TRUE(matches(broadcast_to(upload(7), {0, 2}), {{0, 2}, {}}));
  EXPECT_TRUE(matches(asarray(std::vector<float>{}, {2, 0}), {{2, 0}, {}}));
}

TEST_F(Views, OfPendingResults) {
  const Tensor pending = x * 2 + flip(x, 0);
  const Array expected = values * 2 + host::flip(values, 0);
  EXPECT_TRUE(
      matches(slice(pending, 2, 1, 6, 2) - flip(slice(pending, 2, 0, 3), 1),
              host::slice(expected, 2, 1, 6, 2) - host::flip(host::slice(expected, 2, 0, 3), 1)));
  // These windows cross the axes of the result that they look at.
  EXPECT_TRUE(matches(matrix_transpose(reshape(pending, {8, 15})) + 1,
                      host::matrix_transpose(host::reshape(expected, {8, 15})) + 1));
  EXPECT_TRUE(matches(slice(reshape(pending, {-1}), 0, 4, 100, 7) + 1,
                      host::slice(host::reshape(expected, {120}), 0, 4, 100, 7) + 1));
  EXPECT_TRUE(matches(pending, expected));
}

TEST_F(Views, NeedNoAlignment) {
  const Array line = host::iota({2000});
  for (const DType type : {DType::f32, DType::f16}) {
    const Tensor stored = upload(line, type);
    // The aligned slice comes first, so that its plan is there to be wrongly reused.
    for (const int start : {0, 1, 2, 3}) {
      EXPECT_TRUE(matches(slice(stored, 0, start, start + 1024) + 1,
                          host::slice(line, 0, start, start + 1024) + 1))
          << type << " from " << start;
    }
  }
}

TEST_F(Views, MadeContiguousLetGoOfTheirSource) {
  synchronize();
  const std::size_t idle = memory_stats().in_use;
  const Tensor part = contiguous(slice(upload(host::iota({mebibyte})), 0, 0, 3));
  EXPECT_TRUE(holds(part, {0, 1, 2}));
  EXPECT_LT(memory_stats().in_use, idle + mebibyte);
}

}  // namespace
}  // namespace kiln::test
