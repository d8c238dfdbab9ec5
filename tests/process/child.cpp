#include "process/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <sstream>

#include "process/scenarios.hpp"

namespace kiln::test {
namespace {

/// Copied before `main`, since some OpenCL loaders cut their own variables up in place.
const std::vector<std::string> inherited = [] {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}();

std::vector<std::string> environment_with(const std::map<std::string, std::string>& settings) {
  std::vector<std::string> entries;
  for (const std::string& entry : inherited) {
    if (!settings.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : settings) entries.emplace_back(name).append("=").append(value);
  return entries;
}

}  // namespace

testing::AssertionResult exits_cleanly(pid_t process) {
  int status = 0;
  if (waitpid(process, &status, 0) != process) return testing::AssertionFailure() << "no child";
  if (status == 0) return testing::AssertionSuccess();
  if (WIFSIGNALED(status)) return testing::AssertionFailure() << "signal " << WTERMSIG(status);
  return testing::AssertionFailure() << "exit status " << WEXITSTATUS(status);
}

Child::Child(const std::string& scenario, std::map<std::string, std::string> settings) {
  settings.emplace(scenario_variable, scenario);
  settings.emplace("KILN_DEVICE", default_device().id());
  settings.emplace("KILN_CACHE_DIR", std::getenv("KILN_CACHE_DIR"));
  std::vector<std::string> entries = environment_with(settings);
  std::vector<char*> environment(entries.size() + 1, nullptr);
  for (std::size_t i = 0; i < entries.size(); ++i) environment[i] = entries[i].data();

  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  const std::array<char*, 2> arguments{program.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output_file_.c_str(),
                                   O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const int error = posix_spawn(&process_, program.c_str(), &actions, nullptr, arguments.data(),
                                environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), program);
}

testing::AssertionResult Child::succeeds(Words words) const {
  testing::AssertionResult exit = exits_cleanly(process_);
  std::ostringstream output;
  output << std::ifstream(output_file_).rdbuf();
  if (!exit) return exit << ", after printing:\n" << output.str();
  return mentions(output.str(), words);
}

}  // namespace kiln::test
