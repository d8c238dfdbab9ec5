#include "lang/statements.hpp"
#include "support/checks.hpp"

namespace kiln::test {
namespace {

using lang::Value;

std::string optimized(const std::function<void(const lang::Array&)>& body) {
  const ir::Target target;
  return ir::print(
      lang::trace("test", target, 32, [&] { body(lang::Array::parameter(DType::f32)); }));
}

TEST(Printer, ShowsStructureAndTypes) {
  const std::string text = optimized([](const lang::Array& array) {
    lang::loop(0, 4, 1, [&](const Value& i) {
      lang::if_then(
          i < lang::thread_index(), [&] { array.store(i, array.load(i) * 0.5); },
          [] { lang::barrier(); });
    });
  });
  EXPECT_EQ(text, R"(kernel(p0: f32[]) threads=32 shared=0 {
  %3: i32 = loop 0, 4, 1 {
    %5: bool = lt %3, thread_index
    branch %5 {
      %9: f32 = load p0, %3, 1
      %11: f32 = mul %9, 0.5f
      store p0, %3, 1, %11
    } else {
      barrier
    }
  }
}
)");
}

TEST(Passes, FoldIntegersShareValuesAndDropTheUnused) {
  const std::string wordy = optimized([](const lang::Array& array) {
    const Value i = lang::thread_index();
    const Value unused = array.load(i / 3);
    array.store(i * 1 + (Value(2) + 3), lang::select(true, lang::cast(i + 5, DType::f32), unused));
  });
  EXPECT_EQ(wordy, optimized([](const lang::Array& array) {
              const Value index = lang::thread_index() + 5;
              array.store(index, lang::cast(index, DType::f32));
            }));
}

TEST(Passes, LeaveFloatIdentitiesAlone) {
  // Neither holds for -0 or NaN.
  EXPECT_TRUE(
      mentions(optimized([](const lang::Array& array) { array.store(0, (array.load(0) + 0) * 0); }),
               {"add", "mul"}));
}

TEST(Passes, HideTheOrderInWhichOperandsWereTraced) {
  const auto traced = [](bool left_first) {
    return optimized([&](const lang::Array& array) {
      const Value first = -array.load(left_first ? 1 : 2);
      const Value second = -array.load(left_first ? 2 : 1);
      array.store(0, left_first ? first - second : second - first);
    });
  };
  EXPECT_EQ(traced(true), traced(false));
}

TEST(Passes, InterleaveIndependentChainsOnTheCpu) {
  const std::string text = optimized([](const lang::Array& array) {
    const auto chain = [&](int i) { return -(array.load(i) * 3); };
    array.store(0, chain(1) + chain(2));
  });
  EXPECT_LT(text.rfind("mul"), text.find("neg"));
}

TEST(Passes, MoveNoLoadPastAStore) {
  const std::string text = optimized([](const lang::Array& array) {
    const Value before = array.load(0);
    array.store(0, 1);
    array.store(1, array.load(0) - before);
  });
  EXPECT_LT(text.find("load"), text.find("store"));
  EXPECT_GT(text.rfind("load"), text.find("store"));
}

}  // namespace
}  // namespace kiln::test
