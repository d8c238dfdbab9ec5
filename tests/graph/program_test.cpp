#include <rapidcheck.h>

#include <cstdlib>

#include "graph/program.hpp"

// To fuzz the planner, run this test with, say, RC_PARAMS="seed=7 max_success=5000".
namespace kiln::test {
namespace {

/// Of two settings with one name, RapidCheck takes the later.
void default_to_a_short_repeatable_run() {
  const char* chosen = std::getenv("RC_PARAMS");
  const std::string settings =
      std::string("seed=1 max_success=12 ") + (chosen != nullptr ? chosen : "");
  setenv("RC_PARAMS", settings.c_str(), /*replace=*/1);
}

/// Of full size from the first case on, since there are so few.
rc::Gen<std::vector<Step>> programs() {
  constexpr int most_steps = 20;
  const auto step = rc::gen::construct<Step>(rc::gen::inRange<std::size_t>(0, operations().size()),
                                             rc::gen::arbitrary<std::uint32_t>());
  const auto any_step = rc::gen::noShrink(rc::gen::resize(rc::kNominalSize, step));
  return rc::gen::resize(most_steps,
                         rc::gen::nonEmpty(rc::gen::container<std::vector<Step>>(any_step)));
}

TEST(RandomPrograms, MatchTheHost) {
  default_to_a_short_repeatable_run();
  const bool passed = rc::check([] {
    const std::vector<Step> steps = *programs();
    // The first run plans, and the later ones replay.
    for (int run = 0; run < 3; ++run) {
      const testing::AssertionResult result = Program(run).run(steps);
      if (!result) RC_FAIL("run " + std::to_string(run) + ": " + result.message());
    }
  });
  EXPECT_TRUE(passed);
}

}  // namespace
}  // namespace kiln::test
