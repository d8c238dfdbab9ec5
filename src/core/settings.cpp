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

int threads() {
  constexpr int most = 1024;
  const std::string text = variable("KILN_THREADS");
  if (text.empty()) return 0;
  int count = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1 || count > most) {
    fail("KILN_THREADS is '{}'; set it to a number from 1 to {}, or unset it", text, most);
  }
  return count;
}

}  // namespace

const Settings& settings() {
  // Never destroyed, like all of Kiln's global state: users' globals may outlive any static.
  static const auto* const instance =
      new Settings{variable("KILN_DEVICE"), cache_dir(),        variable("KILN_DUMP"), threads(),
                   is_on("KILN_LOG"),       is_on("KILN_CHECK")};
  return *instance;
}

}  // namespace kiln
