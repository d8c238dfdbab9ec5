#pragma once

#include <gtest/gtest.h>
#include <sys/types.h>

#include <map>
#include <string>

#include "support/checks.hpp"
#include "support/temporary_folder.hpp"

namespace kiln::test {

/// Waits for the process.
testing::AssertionResult exits_cleanly(pid_t process);

/// This program, running one of `scenarios.cpp` on the device under test.
class Child {
 public:
  /// `settings` are environment variables that replace the inherited ones.
  explicit Child(const std::string& scenario, std::map<std::string, std::string> settings = {});

  /// Waits for a clean exit, with all of `words` in the output. Call it once.
  testing::AssertionResult succeeds(Words words = {}) const;

 private:
  TemporaryFolder folder_;
  std::string output_file_ = folder_.path() / "output";
  pid_t process_ = 0;
};

}  // namespace kiln::test
