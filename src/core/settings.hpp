#pragma once

#include <cstdint>
#include <cstdio>
#include <string>

#include "core/fail.hpp"

namespace kiln {

/// The `KILN_*` environment variables, read once.
struct Settings {
  std::string device;
  std::string cache_dir;          ///< Empty: no disk cache.
  std::string dump_dir;           ///< Empty: no dumps.
  std::string profile_path;       ///< Empty: no profile.
  std::uint64_t cache_bytes = 0;  ///< The disk cache's cap.
  int threads = 0;                ///< Zero: one for each CPU that the process may use.
  bool log = false;
  bool check = false;
};

const Settings& settings();

template <class... Args>
void log_message(fmt::format_string<Args...> message, Args&&... args) {
  if (settings().log)
    fmt::print(stderr, "kiln: {}\n", fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace kiln
