#include <algorithm>
#include <numeric>

#include "kernels/support.hpp"

namespace kiln::test {
namespace {

/// Each thread adds a code of its position to the element for its global index.
void mark_position(View<int> out) {
  const auto [x, y, z] = global_index();
  const auto code = [](const Index3& at) { return at.x + 10 * at.y + 100 * at.z; };
  const Val<int> width = grid_size().x * block_size().x;
  const Val<int> height = grid_size().y * block_size().y;
  out[(z * height + y) * width + x] +=
      code(thread_index()) + 1000 * code(block_index()) + 1000000 * grid_size().z;
}

Ints positions(Dim3 grid, Dim3 block) {
  const std::int64_t width = grid.x * block.x;
  const std::int64_t height = grid.y * block.y;
  return tabulated(static_cast<int>(width * height * grid.z * block.z), [&](int i) {
    const Dim3 at(i % width, i / width % height, i / width / height);
    return at.x % block.x + 10 * (at.y % block.y) + 100 * (at.z % block.z) +
           1000 * (at.x / block.x + 10 * (at.y / block.y) + 100 * (at.z / block.z)) +
           1000000 * grid.z;
  });
}

TEST(KernelGrids, EachThreadRunsOnceAndKnowsItsPlace) {
  const Kernel kernel("positions", mark_position);
  const std::vector<std::pair<Dim3, Dim3>> launches{
      {7, 33}, {{3, 7}, {16, 4}}, {{1, 1, 5}, {3, 5, 2}}, {{7, 3, 2}, {3, 5, 2}}};
  for (const auto& [grid, block] : launches) {
    const Ints expected = positions(grid, block);
    Buffer<int> out(expected.size());
    kernel.launch(grid, block, out);
    kernel.launch({grid.x, 0, grid.z}, launches[1].second, out);
    EXPECT_EQ(out.to_vector(), expected) << grid.x << " x " << grid.y << " x " << grid.z;
  }
  EXPECT_EQ(blocks_for({33, 32, 0}, {16, 16}), Dim3(3, 2, 0));
}

TEST(KernelGrids, TheDeviceReadsAnIndirectGridWhenTheLaunchStarts) {
  const Kernel kernel("positions", mark_position);
  const Kernel choose("choose", [](Val<int> x, View<int> grid) {
    grid.store(0, Vec<int>{x, 3, 2});
  });
  Buffer<int> grid(3);
  // The largest has more blocks than any device keeps resident.
  for (const int x : {2, 0, 1500}) {
    Ints expected = positions({x, 3, 2}, {3, 2});
    expected.push_back(0);
    Buffer<int> out(expected.size());
    choose.launch(1, 1, x, grid);
    kernel.launch(grid.span(), {3, 2}, out);
    EXPECT_EQ(out.to_vector(), expected) << x;
  }
  Buffer<int> out(1);
  choose.launch(1, 1, -1, grid);
  EXPECT_TRUE(reports<KernelError>([&] { kernel.launch(grid.span(), {3, 2}, out); }, {"negative"}));
  EXPECT_TRUE(throws([&] { kernel.launch(grid.span().first(0), 1, out); }, {"1 to 3 sizes"}));
}

TEST(KernelGrids, BlocksOfAnIndirectGridShareMemoryAndReturnApart) {
  const Kernel kernel("mirror", [](View<int> out) {
    const auto shared = shared_array<int>(8);
    shared[thread_index().x] = global_index().x;
    barrier();
    KILN_IF(block_index().x % 3 == 0) { KILN_RETURN; }
    out[global_index().x] = shared[7 - thread_index().x];
  });
  Buffer<int> grid(1, 5000);
  Buffer<int> out(40000);
  kernel.launch(grid.span(), 8, out);
  EXPECT_EQ(out.to_vector(), tabulated(40000, [](int i) { return i / 8 % 3 == 0 ? 0 : i ^ 7; }));
}

template <class T>
void check_atomics() {
  constexpr int threads = 200;
  const Kernel kernel("atomics", [](View<T> cells, View<T> tickets, View<T> swapped) {
    const Val<int> i = global_index().x;
    const Val<T> mine = cast<T>(i);
    const auto shared = shared_array<T>(1);
    KILN_IF(thread_index().x == 0) { shared[0] = 0; }
    barrier();
    atomic_add(shared[0], mine);
    tickets[i] = atomic_add(cells[0], 1);
    atomic_sub(cells[1], 2);
    atomic_min(cells[2], mine + 5);
    atomic_max(cells[3], mine + 1000);
    swapped[i] = atomic_exchange(cells[4], mine);
    Var<bool> is_done;
    KILN_WHILE(!is_done) {
      const Val<T> seen = atomic_load(cells[5]);
      is_done = atomic_compare_exchange(cells[5], seen, seen + 3) == seen;
    }
    if constexpr (Integer<T>) {
      atomic_and(cells[7], ~(mine & 15));
      atomic_or(cells[8], mine);
      atomic_xor(cells[9], mine + 1);
    }
    barrier();
    KILN_IF(thread_index().x == 0) { atomic_add(cells[6], shared[0]); }
  });
  Buffer<T> cells(10, T{1000});
  Buffer<T> tickets(threads);
  Buffer<T> swapped(threads);
  kernel.launch(4, threads / 4, cells, tickets, swapped);
  const std::vector<T> results = cells.to_vector();
  std::vector<T> expected{1200, 600, 5, 1199, results[4], 1600, 20900, 1000, 1000, 1000};
  if constexpr (Integer<T>) std::ranges::copy(std::array<T, 3>{992, 1023, 800}, &expected[7]);
  EXPECT_EQ(results, expected);

  std::vector<T> seen = tickets.to_vector();
  std::ranges::sort(seen);
  EXPECT_EQ(seen, tabulated<T>(threads, [](int i) { return 1000 + i; }));
  seen = swapped.to_vector();
  seen.push_back(results[4]);
  std::ranges::sort(seen);
  EXPECT_EQ(seen, tabulated<T>(threads + 1, [](int i) { return i < threads ? i : 1000; }));
}

TEST(KernelAtomics, LoseNoUpdateOf32Bits) {
  check_atomics<int>();
  check_atomics<float>();
}

TEST(KernelAtomics, LoseNoUpdateOf64Bits) {
  SKIP_WITHOUT_F64();
  try {
    check_atomics<std::uint64_t>();
    check_atomics<double>();
  } catch (const DeviceError& error) {
    if (!runs_on("opencl") || !mentions(error.what(), {"no 64-bit atomics"})) throw;
    GTEST_SKIP() << error.what();
  }
}

TEST(KernelAtomics, AFencePublishesABlocksResultToTheLastBlock) {
  const Kernel kernel("last_block", [](View<int> parts, View<int> state) {
    parts[block_index().x] = block_index().x;
    memory_fence();
    KILN_IF(atomic_add(state[0], 1) == grid_size().x - 1) {
      memory_fence();
      for (auto block : range(grid_size().x)) state[1] += atomic_load(parts[block]);
    }
  });
  Buffer<int> parts(1000);
  Buffer<int> state(2);
  kernel.launch(1000, 1, parts, state);
  EXPECT_EQ(state.to_vector(), (Ints{1000, 499500}));
}

constexpr int subgroup_results = 19;

void use_subgroups(View<const int> in, View<int> out) {
  const Val<int> i = thread_index().y * block_size().x + thread_index().x;
  const Val<int> x = in[i];
  const Val<int> unit = select(x % 3 == 0, -1, 1);
  out.store(
      subgroup_results * i,
      Vec<int>{lane_index(), subgroup_index(), subgroup_broadcast(x), subgroup_shuffle(x, x % 5),
               subgroup_shuffle_xor(x, 1), subgroup_shuffle_up(x, 2), subgroup_shuffle_down(x, 3),
               cast<int>(subgroup_ballot(x % 2 == 1)), cast<int>(subgroup_any(x == 11)),
               cast<int>(subgroup_all(x != 11)), subgroup_sum(x), subgroup_prod(unit),
               cast<int>(subgroup_min(cast<Float16>(x))),
               cast<int>(subgroup_max(cast<std::int64_t>(x) << 33) >> 33),
               cast<int>(subgroup_inclusive_sum(cast<float>(x))), subgroup_exclusive_sum(x),
               subgroup_inclusive_prod(unit), subgroup_exclusive_prod(unit),
               subgroup_sum(Vec<int>{x, 1})[1]});
}

Ints subgroup_reference(std::span<const int> x, int group, int lane) {
  const int lanes = static_cast<int>(x.size());
  const auto from = [&](int other) { return x[other >= 0 && other < lanes ? other : lane]; };
  const auto total = [&](int count) { return std::accumulate(x.begin(), x.begin() + count, 0); };
  const auto product = [&](int count) {
    return std::ranges::count_if(x.first(count), [](int v) { return v % 3 == 0; }) % 2 == 0 ? 1
                                                                                            : -1;
  };
  std::uint32_t odd = 0;
  for (int other = 0; other < lanes; ++other)
    odd |= static_cast<std::uint32_t>(x[other] % 2) << other;
  const int any = std::ranges::count(x, 11) > 0 ? 1 : 0;
  return {lane,
          group,
          x[0],
          from(x[lane] % 5),
          from(lane ^ 1),
          from(lane - 2),
          from(lane + 3),
          static_cast<int>(odd),
          any,
          1 - any,
          total(lanes),
          product(lanes),
          std::ranges::min(x),
          std::ranges::max(x),
          total(lane + 1),
          total(lane),
          product(lane + 1),
          product(lane),
          lanes};
}

TEST(KernelSubgroups, AgreeWithTheHostInWholeAndPartialSubgroups) {
  const Kernel kernel("subgroups", use_subgroups);
  const int size = default_device().info().subgroup_size;
  for (const Dim3 block : {Dim3(64), Dim3(9, 5)}) {
    const int threads = static_cast<int>(block.x * block.y);
    const Ints in = tabulated(threads, [](int i) { return (i * 37 + 11) % 101; });
    Buffer<int> out(in.size() * subgroup_results);
    kernel.launch(1, block, Buffer<int>(in), out);
    const Ints results = out.to_vector();
    auto next = results.begin();
    for (int i = 0; i < threads; ++i, next += subgroup_results) {
      const int first = i / size * size;
      ASSERT_EQ(Ints(next, next + subgroup_results),
                subgroup_reference(std::span(in).subspan(first, std::min(size, threads - first)),
                                   i / size, i % size))
          << "thread " << i << " of " << threads;
    }
  }
}

TEST(KernelSubgroups, MayBranchApartFromEachOther) {
  const Kernel kernel("apart", [](View<int> out) {
    Var<int> total;
    for (auto turn : range(subgroup_index() % 3)) total += subgroup_sum(turn + 1);
    out[thread_index().x] = total;
  });
  const int size = default_device().info().subgroup_size;
  Buffer<int> out(128);
  kernel.launch(1, 128, out);
  EXPECT_EQ(out.to_vector(), tabulated(128, [&](int i) {
              return size * std::array{0, 1, 3}[i / size % 3];
            }));
}

}  // namespace
}  // namespace kiln::test
