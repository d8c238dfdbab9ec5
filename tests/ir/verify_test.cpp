#include "lang/statements.hpp"
#include "support/checks.hpp"

namespace kiln::test {
namespace {

using lang::Value;

testing::AssertionResult is_rejected(const std::function<void(const lang::Array&)>& body,
                                     Words words) {
  const ir::Target target;
  return throws<InternalError>(
      [&] { lang::trace("broken", target, 1, [&] { body(lang::Array::parameter(DType::f32)); }); },
      words);
}

TEST(Verifier, RejectsMixedTypes) {
  EXPECT_TRUE(
      is_rejected([](const lang::Array& a) { a.store(0, a.load(0) + lang::thread_index()); },
                  {"broken", "add", "types differ"}));
  EXPECT_TRUE(is_rejected([](const lang::Array& a) { a.store(0, lang::thread_index()); },
                          {"store", "types differ"}));
  EXPECT_TRUE(is_rejected([](const lang::Array& a) { a.load(a.load(0)); }, {"load", "index"}));
  EXPECT_TRUE(
      is_rejected([](const lang::Array& a) { lang::if_then(a.load(0), [] {}); }, {"branch"}));
}

TEST(Verifier, RejectsAnOperationOutsideItsTypes) {
  EXPECT_TRUE(is_rejected([](const lang::Array& a) { a.load(0) << 1; }, {"shl", "wrong type"}));
  EXPECT_TRUE(is_rejected([](const lang::Array& a) { -lang::cast(a.load(0), DType::f16); },
                          {"neg", "wrong type"}));
  EXPECT_TRUE(is_rejected([](const lang::Array& a) { lang::bitcast(a.load(0), DType::i64); },
                          {"bitcast", "sizes"}));
  EXPECT_TRUE(is_rejected([](const lang::Array& a) { a.load_vector(0, 8); }, {"load", "16 bytes"}));
}

TEST(Verifier, RejectsAValueThatLeavesItsScope) {
  for (const bool is_the_index : {true, false}) {
    EXPECT_TRUE(is_rejected(
        [&](const lang::Array& a) {
          Value escaped;
          lang::loop(0, 2, 1, [&](const Value& i) { escaped = is_the_index ? i : i + 1; });
          a.store(escaped, 0);
        },
        {"store", "scope"}));
  }
}

}  // namespace
}  // namespace kiln::test
