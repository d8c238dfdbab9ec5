#include "lang/launcher.hpp"

namespace kiln::test {
namespace {

using lang::Value;

TEST(Accesses, MoveVectorsUnderAMask) {
  const std::vector<int> result =
      launch(1, 32, table(128, scrambled), 256, [](const lang::Array& in, const lang::Array& out) {
        const Value thread = lang::thread_index();
        const std::vector<Value> v = in.load_vector(thread * 4, 4, thread < 30);
        out.store_vector(thread * 4, std::vector{v[3], v[2], v[1], v[0] + 1}, thread != 5);
        // Not at consecutive places.
        out.store_vector(128 + (31 - thread) * 4, in.load_vector((thread ^ 1) * 4, 2));
      });
  EXPECT_EQ(result, table(256, [](int i) {
              const int thread = i % 128 / 4;
              if (i >= 128) return i % 4 < 2 ? scrambled(((31 - thread) ^ 1) * 4 + i % 4) : 0;
              return thread == 5 ? 0 : (thread < 30 ? scrambled(i ^ 3) : 0) + (i % 4 == 3 ? 1 : 0);
            }));
}

TEST(Accesses, TouchNothingWhereTheMaskIsFalse) {
  const std::vector<int> result =
      launch(1, 32, {7}, 32, [](const lang::Array& in, const lang::Array& out) {
        const Value thread = lang::thread_index();
        const Value far = lang::constant(DType::i64, std::int64_t{1} << 40);
        const Value never = in.load(0) < 0;
        out.store(far, 1, never);
        out.store(far + thread, 1, thread < 0);
        out.store(thread, in.load(far, never) + in.load(far, thread < 0) +
                              in.load(thread * far, thread == 0) + in.load(0, thread == 9));
      });
  EXPECT_EQ(result, table(32, [](int i) { return i == 0 || i == 9 ? 7 : 0; }));
}

TEST(Accesses, StoreOneThreadsValueAtAUniformPlace) {
  const std::vector<int> result =
      launch(2, 64, table(64, scrambled), 2, [](const lang::Array& in, const lang::Array& out) {
        const Value thread = lang::thread_index();
        lang::if_then(thread == 43 + lang::block_index(),
                      [&] { out.store(lang::block_index(), in.load(thread)); });
      });
  EXPECT_EQ(result, (std::vector{scrambled(43), scrambled(44)}));
}

}  // namespace
}  // namespace kiln::test
