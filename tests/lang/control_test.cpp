#include "lang/launcher.hpp"

namespace kiln::test {
namespace {

using lang::Value;
using lang::Variable;

static_assert(!std::is_constructible_v<bool, Value>,
              "a native `if` on a device value must not compile");

/// Block sizes below, at, and between multiples of any subgroup size.
class Control : public testing::TestWithParam<int> {
 protected:
  /// Each thread maps its own input with `body`, which must agree with `reference`.
  static void expect_agreement(const std::function<Value(const Value&)>& body,
                               const std::function<int(int)>& reference) {
    const int threads = GetParam();
    const int count = 3 * threads;
    const std::vector<int> result =
        launch(3, threads, table(count, scrambled), count + 64,
               [&](const lang::Array& in, const lang::Array& out) {
                 const Value i = lang::block_index() * threads + lang::thread_index();
                 out.store(i, body(in.load(i)));
               });
    EXPECT_EQ(result,
              table(count + 64, [&](int i) { return i < count ? reference(scrambled(i)) : 0; }));
  }
};

INSTANTIATE_TEST_SUITE_P(BlockSizes, Control, testing::Values(1, 37, 64));

TEST_P(Control, NestedBranchesDiverge) {
  expect_agreement(
      [](const Value& x) {
        const Variable y(-1);
        lang::if_then(
            x % 2 == 0, [&] { lang::if_then(x > 10, [&] { y.set(5); }); }, [&] { y.set(100 / x); });
        return y.get();
      },
      [](int x) { return x % 2 == 0 ? (x > 10 ? 5 : -1) : 100 / x; });
}

TEST_P(Control, LoopsEndAtDifferentTimes) {
  expect_agreement(
      [](const Value& x) {
        const Variable total(0);
        lang::loop(0, x, 2, [&](const Value& i) {
          const Variable inner(1);
          lang::loop(x % 3, i, x % 4 + 1, [&](const Value& j) { inner.set(inner.get() + j); });
          total.set(total.get() + inner.get());
        });
        return total.get();
      },
      [](int x) {
        int total = 0;
        for (int i = 0; i < x; i += 2) {
          ++total;
          for (int j = x % 3; j < i; j += x % 4 + 1) total += j;
        }
        return total;
      });
}

TEST(Language, RefusesWhatTheDeviceCannotRun) {
  const ir::Target target{.max_block_threads = 64, .shared_memory_bytes = 1024, .has_f64 = false};
  EXPECT_TRUE(throws([&] { lang::trace("wide", target, 65, [] {}); }, {"wide", "65", "64"}));
  EXPECT_TRUE(
      throws([&] { lang::trace("big", target, 1, [] { lang::Array::shared(DType::f32, 512); }); },
             {"big", "2048", "1024"}));
  EXPECT_TRUE(throws<DeviceError>(
      [&] { lang::trace("exact", target, 1, [] { lang::parameter(DType::f64); }); }, {"f64"}));
}

TEST(KernelCache, TellsApartKernelsOfOneName) {
  for (const int value : {1, 2, 1}) {
    EXPECT_EQ(launch(1, 1, {0}, 1,
                     [&](const lang::Array&, const lang::Array& out) { out.store(0, value); }),
              std::vector{value});
  }
}

}  // namespace
}  // namespace kiln::test
