#include "core/settings.hpp"

#include <charconv>
#include <cstdlib>

namespace kiln {
namespace {

std::string variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

bool is_on(const char* name) {
  const std::string value = variable(name);
  return !value.empty() && value != "0";
}

std::string cache_dir() {
  if (std::string dir = variable("KILN_CACHE_DIR"); !dir.empty()) return dir;
  if (const std::string dir = variable("XDG_CACHE_HOME"); !dir.empty()) return dir + "/kiln";
  if (const std::string dir = variable("HOME"); !dir.empty()) return dir + "/.cache/kiln";
  return "";
}

int number(const char* name, int most, int if_unset) {
  const std::string text = variable(name);
  if (text.empty()) return if_unset;
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most) {
    fail("{} is '{}'; set it to a number from 1 to {}, or unset it", name, text, most);
  }
  return count;
}

}  // namespace

const Settings& settings() {
  // Never destroyed, like all of Kiln's global state: users' globals may outlive any static.
  static const auto* const instance = new Settings{
      .device = variable("KILN_DEVICE"),
      .cache_dir = cache_dir(),
      .dump_dir = variable("KILN_DUMP"),
      .profile_path = variable("KILN_PROFILE"),
      .cache_bytes = static_cast<std::uint64_t>(number("KILN_CACHE_MB", 1 << 30, 1024)) << 20,
      .threads = number("KILN_THREADS", 1024, 0),
      .log = is_on("KILN_LOG"),
      .check = is_on("KILN_CHECK")};
  return *instance;
}

}  // namespace kiln
