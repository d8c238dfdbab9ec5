#include "kernels/support.hpp"

namespace kiln::test {
namespace {

// Small integers, so that every product and sum is exact in every type.
int left_factor(int row, int k) { return (3 * row + 5 * k + row * k) % 7 - 3; }
int right_factor(int k, int column) { return (2 * k + 7 * column + k * column) % 11 - 5; }

int product_at(int row, int column, int depth) {
  int total = 0;
  for (int k = 0; k < depth; ++k) total += left_factor(row, k) * right_factor(k, column);
  return total;
}

template <class T>
std::vector<T> laid_out(int rows, int columns, Order order,
                        const std::function<int(int, int)>& at) {
  return tabulated<T>(rows * columns, [&](int i) {
    return order == Order::row_major ? at(i / columns, i % columns) : at(i % rows, i / rows);
  });
}

constexpr int side = 32;

/// Four subgroups each compute a quarter of `1 + a * b`. The factors start at `shift`.
template <class T>
void multiply_quarters(View<const T> a, View<const T> b, View<float> c, Order a_order,
                       Order b_order, bool is_staged, int shift) {
  const auto staged = [&](const View<const T>& from) -> View<const T> {
    if (!is_staged) return from.slice(shift, side * side);
    const View<T> shared = shared_array<T>(side * side + shift).slice(shift, side * side);
    for (auto i : range(thread_index().x * 8, side * side, block_size().x * 8))
      copy_async(from, i + shift, shared, i, 8);
    commit_copies();
    return shared;
  };
  const View<const T> left = staged(a);
  const View<const T> right = staged(b);
  wait_for_copies();
  barrier();
  const auto start = [](const Val<int>& row, const Val<int>& column, Order order) {
    return order == Order::row_major ? row * side + column : column * side + row;
  };
  const Val<int> row = subgroup_index() / 2 * fragment_side;
  const Val<int> column = subgroup_index() % 2 * fragment_side;
  SumFragment sums;
  if (is_staged) {
    sums.fill(1);
  } else {
    sums.load(c, start(row, column, a_order), side, a_order);
  }
  for (auto k : range(0, side, fragment_side)) {
    LeftFragment<T> x;
    RightFragment<T> y;
    x.load(left, start(row, k, a_order), side, a_order);
    y.load(right, start(k, column, b_order), side, b_order);
    multiply_add(sums, x, y);
  }
  sums.store(c, start(row, column, a_order), side, a_order);
}

template <class T>
void check_fragments(Order a_order, Order b_order, bool is_staged, int shift) {
  const auto shifted = [&](std::vector<T> values) {
    values.insert(values.begin(), shift, T(99));
    return Buffer<T>(values);
  };
  const auto initial = [&](int row, int column) { return is_staged ? 1 : row - 2 * column; };
  Buffer<float> c(is_staged ? Floats(1024) : laid_out<float>(side, side, a_order, initial));
  Kernel("fragments", multiply_quarters<T>)
      .launch(1, 4 * default_device().info().subgroup_size,
              shifted(laid_out<T>(side, side, a_order, left_factor)),
              shifted(laid_out<T>(side, side, b_order, right_factor)), c, a_order, b_order,
              is_staged, shift);
  EXPECT_EQ(c.to_vector(), laid_out<float>(side, side, a_order, [&](int row, int column) {
              return initial(row, column) + product_at(row, column, side);
            }));
}

TEST(KernelFragments, MultiplyFromDeviceMemory) {
  check_fragments<Float16>(Order::row_major, Order::column_major, false, 0);
  check_fragments<BFloat16>(Order::column_major, Order::row_major, false, 3);
}

TEST(KernelFragments, MultiplyFromAlignedSharedMemory) {
  check_fragments<Float16>(Order::row_major, Order::row_major, true, 0);
  check_fragments<BFloat16>(Order::column_major, Order::column_major, true, 8);
}

TEST(KernelFragments, MultiplyFromMisalignedSharedMemory) {
  check_fragments<Float16>(Order::column_major, Order::row_major, true, 1);
}

TEST(KernelFragments, NeedWholeSubgroups) {
  if (default_device().info().subgroup_size == 1) GTEST_SKIP() << "a subgroup is one thread";
  EXPECT_TRUE(throws([] { Kernel("partial", [] { const SumFragment sums; }).launch(1, 33); },
                     {"whole subgroups", "33"}));
}

TEST(KernelCopies, GroupsFinishInOrderAndReadZerosOutside) {
  const Kernel kernel("copies", [](View<const int> in, View<int> out) {
    const Val<int> i = thread_index().x;
    const auto shared = shared_array<int>(256);
    for (int group = 0; group < 2; ++group) {
      copy_async(in, 128 * group + 4 * i, shared, 128 * group + 4 * i, 4);
      commit_copies();
    }
    for (int group = 0; group < 2; ++group) {
      wait_for_copies(1 - group);
      barrier();
      out.store(128 * group + 4 * i, shared.load(128 * group + 4 * (31 - i), 4));
    }
  });
  const Buffer<int> in(counting(256));
  Buffer<int> out(256);
  kernel.launch(1, 32, in, out);
  EXPECT_EQ(out.to_vector(), tabulated(256, [](int i) { return i ^ 124; }));
  EXPECT_TRUE(reports<IndexError>([&] { kernel.launch(1, 32, in.span().first(252), out); },
                                  {"index 252", "parameter 1"}));
  EXPECT_EQ(out.to_vector(), tabulated(256, [](int i) { return (i ^ 124) < 252 ? i ^ 124 : 0; }));
}

bool is_on_hopper() {
  return runs_on("cuda") && mentions(default_device().info().driver, {"sm_90"});
}

// None is a whole number of boxes, so the copy engine must fill in zeros.
constexpr int tall = 104;
constexpr int wide = 120;
constexpr int deep = 88;

/// Two blocks of one warpgroup each take 64 rows. No box or barrier is used twice, so every wait is
/// for phase 0. In a cluster, each block fetches half of `b` for both.
template <class T>
void multiply_boxes(const TensorView<const T>& a, const TensorView<const T>& b, View<float> c,
                    Order a_order, Order b_order, bool is_cluster) {
  using namespace hopper;
  constexpr int steps = 2;
  const TiledMatrix<T> left(a);
  const TiledMatrix<T> right(b);
  const View<T> a_boxes = shared_boxes<T>(steps);
  const View<T> b_boxes = shared_boxes<T>(2 * steps);
  const Barriers filled(steps);
  const Barriers finished(1);
  const Val<bool> is_leader = thread_index().x == 0;
  const Val<int> first_row = block_index().x * box_side;
  KILN_IF(is_leader) {
    filled.initialize(1);
    finished.initialize(1);
  }
  cluster_barrier();
  KILN_IF(is_leader) {
    for (int step = 0; step < steps; ++step) {
      const Val<int> k = step * box_side;
      const auto copy_of_b = [&](const Val<int>& half) {
        const Val<int> column = half * box_side;
        const bool by_rows = b_order == Order::row_major;
        right.copy_box(by_rows ? k : column, by_rows ? column : k, b_boxes, 2 * step + half, filled,
                       step, is_cluster);
      };
      filled.arrive_expecting(step, 3 * box_bytes);
      const bool by_rows = a_order == Order::row_major;
      left.copy_box(by_rows ? first_row : k, by_rows ? k : first_row, a_boxes, step, filled, step);
      copy_of_b(is_cluster ? cluster_rank() : Val<int>(0));
      if (!is_cluster) copy_of_b(1);
    }
  }
  WarpgroupSums sums(2 * box_side);
  for (int step = 0; step < steps; ++step) {
    filled.wait(step, 0);
    sums.start_product(a_boxes, step, a_order, b_boxes, 2 * step, b_order);
  }
  sums.wait();
  for (int i = 0; i < sums.size(); ++i) {
    const Val<int> row = first_row + WarpgroupSums::row(i);
    const Val<int> column = WarpgroupSums::column(i);
    KILN_IF(row < tall && column < wide) { c[row * wide + column] = sums[i]; }
  }
  if (!is_cluster) return;
  // A block must outlive the other's accesses to its shared memory.
  KILN_IF(is_leader) { finished.arrive(0, cluster_rank() ^ 1); }
  finished.wait(0, 0);
  cluster_barrier();
}

template <class T>
void check_boxes(Order a_order, Order b_order, int cluster) {
  const Buffer<T> a(laid_out<T>(tall, deep, a_order, left_factor));
  const Buffer<T> b(laid_out<T>(deep, wide, b_order, right_factor));
  const auto stored = [](const Buffer<T>& matrix, int rows, int columns, Order order) {
    return Strided<const T>(
        matrix.span(), order == Order::row_major ? Shape{rows, columns} : Shape{columns, rows});
  };
  const Floats expected = laid_out<float>(tall, wide, Order::row_major, [](int row, int column) {
    return product_at(row, column, deep);
  });
  Buffer<float> c(expected.size());
  Kernel("boxes", multiply_boxes<T>, {.cluster_blocks = cluster})
      .launch(2, hopper::warpgroup_threads, stored(a, tall, deep, a_order),
              stored(b, deep, wide, b_order), c, a_order, b_order, cluster > 1);
  EXPECT_EQ(c.to_vector(), expected);
}

TEST(KernelHopper, WarpgroupsMultiplyBoxesInEveryOrder) {
  if (!is_on_hopper()) GTEST_SKIP() << "the device is not CUDA on sm_90";
  check_boxes<Float16>(Order::row_major, Order::row_major, 1);
  check_boxes<BFloat16>(Order::row_major, Order::column_major, 1);
  check_boxes<BFloat16>(Order::column_major, Order::row_major, 1);
  check_boxes<Float16>(Order::column_major, Order::column_major, 1);
}

TEST(KernelHopper, AClusterSharesItsCopies) {
  if (!is_on_hopper()) GTEST_SKIP() << "the device is not CUDA on sm_90";
  check_boxes<Float16>(Order::row_major, Order::row_major, 2);
}

TEST(KernelHopper, OtherDevicesRefuseItByName) {
  if (is_on_hopper()) GTEST_SKIP() << "the device is CUDA on sm_90";
  const auto is_named = [](const char* name, const std::function<void()>& use) {
    return is_refused<DeviceError>([&](const View<int>&) { use(); }, {name, "sm_90"});
  };
  EXPECT_TRUE(is_named("hopper::cluster_rank", [] { hopper::cluster_rank(); }));
  EXPECT_TRUE(is_named("hopper::cluster_barrier", [] { hopper::cluster_barrier(); }));
  EXPECT_TRUE(is_named("hopper::raise_registers", [] { hopper::raise_registers(232); }));
  EXPECT_TRUE(is_named("hopper::lower_registers", [] { hopper::lower_registers(40); }));
  EXPECT_TRUE(is_named("hopper::Barriers", [] { const hopper::Barriers barriers(1); }));
  EXPECT_TRUE(is_named("hopper::WarpgroupSums", [] { const hopper::WarpgroupSums sums(64); }));
  EXPECT_TRUE(
      throws<DeviceError>([] { check_boxes<Float16>(Order::row_major, Order::row_major, 1); },
                          {"hopper::TiledMatrix", "sm_90"}));
  EXPECT_TRUE(
      throws<DeviceError>([] { check_boxes<Float16>(Order::row_major, Order::row_major, 2); },
                          {"cluster_blocks", "sm_90"}));
}

}  // namespace
}  // namespace kiln::test
