#include <numeric>

#include "lang/launcher.hpp"
#include "lang/subgroup.hpp"

namespace kiln::test {
namespace {

using lang::Value;

TEST(SharedMemory, ReversesABlockOfOddSize) {
  constexpr int threads = 75;
  const std::vector<int> result =
      launch(2, threads, table(2 * threads, scrambled), 2 * std::size_t{threads},
             [&](const lang::Array& in, const lang::Array& out) {
               const lang::Array tile = lang::Array::shared(DType::i32, threads);
               const Value i = lang::block_index() * threads + lang::thread_index();
               const Value own = in.load(i);
               const Value is_odd = own % 2 == 1;
               tile.store(lang::thread_index(), own);
               lang::barrier();
               out.store(i, tile.load(threads - 1 - lang::thread_index()) * 100 +
                                lang::select(is_odd, own, 0));
             });
  EXPECT_EQ(result, table(2 * threads, [&](int i) {
              return scrambled(i / threads * threads + threads - 1 - i % threads) * 100 +
                     scrambled(i) % 2 * scrambled(i);
            }));
}

TEST(SharedMemory, ScansWithBarriersInsideALoop) {
  constexpr int threads = 128;
  const std::vector<int> input = table(threads, scrambled);
  const std::vector<int> result =
      launch(1, threads, input, threads, [&](const lang::Array& in, const lang::Array& out) {
        const lang::Array tile = lang::Array::shared(DType::i32, threads);
        const Value thread = lang::thread_index();
        const lang::Variable total(in.load(thread));
        lang::loop(0, 7, 1, [&](const Value& round) {
          tile.store(thread, total.get());
          lang::barrier();
          const Value partner = thread - (1 << round);
          lang::if_then(partner >= 0, [&] { total.set(total.get() + tile.load(partner)); });
          lang::barrier();
        });
        out.store(thread, total.get());
      });
  std::vector<int> expected(threads);
  std::partial_sum(input.begin(), input.end(), expected.begin());
  EXPECT_EQ(result, expected);
}

TEST(SharedMemory, TakesABarrierInABranchOnTheBlock) {
  const std::vector<int> result =
      launch(2, 64, table(64, scrambled), 128, [&](const lang::Array& in, const lang::Array& out) {
        const lang::Array tile = lang::Array::shared(DType::i32, 64);
        const Value thread = lang::thread_index();
        lang::if_then(lang::block_index() == 1, [&] {
          tile.store(thread, in.load(thread));
          lang::barrier();
          out.store(64 + thread, tile.load(63 - thread));
        });
      });
  EXPECT_EQ(result, table(128, [](int i) { return i < 64 ? 0 : scrambled(127 - i); }));
}

TEST(Subgroups, ShuffleValuesOfEveryWidth) {
  const int lanes = device_target().subgroup_size;
  const auto wide = [](int i) { return (std::int64_t{scrambled(i)} << 40) - i; };
  const std::vector<std::int64_t> result = launch<std::int64_t, std::int64_t>(
      1, 64, table(64, wide), 192, [&](const lang::Array& in, const lang::Array& out) {
        const Value thread = lang::subgroup_index() * lanes + lang::lane_index();
        const Value x = in.load(thread);
        out.store(thread, lang::shuffle_xor(x, lanes / 2));
        out.store(64 + thread,
                  lang::cast(lang::shuffle(lang::cast(x, DType::i8), lanes - 1), DType::i64));
        out.store(128 + thread, lang::shuffle(x, lang::lane_index() * 3 % lanes));
      });
  EXPECT_EQ(result, table(192, [&](int position) -> std::int64_t {
              const int i = position % 64;
              const int first = i / lanes * lanes;
              if (position < 64) return wide(i ^ (lanes / 2));
              return position < 128 ? -(first + lanes - 1) : wide(first + i * 3 % lanes);
            }));
}

TEST(Subgroups, TransposeASquare) {
  const int lanes = device_target().subgroup_size;
  const int count = lanes * lanes;
  const std::vector<int> result =
      launch(1, lanes, table(count, std::negate<>()), count,
             [&](const lang::Array& in, const lang::Array& out) {
               const std::vector<Value> rows = lang::transpose_lanes(table(
                   lanes, [&](int row) { return in.load(row * lanes + lang::lane_index()); }));
               for (int row = 0; row < lanes; ++row)
                 out.store(row * lanes + lang::lane_index(), rows[row]);
             });
  EXPECT_EQ(result, table(count, [&](int i) { return -(i % lanes * lanes + i / lanes); }));
}

}  // namespace
}  // namespace kiln::test
