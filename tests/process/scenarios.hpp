#pragma once

// The test program runs itself again for whatever needs a process of its own.
namespace kiln::test {

/// The environment variable that names the scenario to run instead of the tests.
inline constexpr const char* scenario_variable = "KILN_TEST_SCENARIO";

/// Returns false if none is named. Throws if the scenario computes a wrong value.
bool run_requested_scenario();

}  // namespace kiln::test
