#include "backend/cpu/cgroup.hpp"

#include <algorithm>
#include <charconv>
#include <climits>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>

namespace kiln::cpu {
namespace {

namespace fs = std::filesystem;

constexpr int unlimited = INT_MAX;

bool lists_cpu(const std::string& controllers) {
  return (',' + controllers + ',').find(",cpu,") != std::string::npos;
}

/// `mountinfo` writes a space as `\040`.
std::string unescaped(std::string path) {
  for (std::size_t at = path.find('\\'); at != std::string::npos && at + 4 <= path.size();
       at = path.find('\\', at + 1)) {
    int code = 0;
    std::from_chars(path.data() + at + 1, path.data() + at + 4, code, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

/// From lines of `id:controllers:path`, where v2 has no controllers. Empty if there is none.
fs::path own_group(const fs::path& root, bool is_v2) {
  std::ifstream file(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (is_v2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return {};
}

/// No quota is written as `max` in v2, and as -1 in v1.
int limit_of(const fs::path& group, bool is_v2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (is_v2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return unlimited;
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, unlimited));
}

/// `mount` is a line of `id parent device top point ... - type source options`.
int limit_under(const fs::path& root, const std::string& mount) {
  const std::size_t dash = mount.find(" - ");
  if (dash == std::string::npos) return unlimited;
  std::string skipped;
  std::string top;
  std::string point;
  std::string type;
  std::string options;
  std::istringstream(mount) >> skipped >> skipped >> skipped >> top >> point;
  std::istringstream(mount.substr(dash)) >> skipped >> type >> skipped >> options;
  const bool is_v2 = type == "cgroup2";
  if (!is_v2 && (type != "cgroup" || !lists_cpu(options))) return unlimited;

  // A container's mount shows only the groups from `top` down.
  const fs::path below = own_group(root, is_v2).lexically_relative(unescaped(top));
  if (below.empty() || *below.begin() == "..") return unlimited;
  fs::path group = root / fs::path(unescaped(point)).relative_path();
  int limit = limit_of(group, is_v2);
  for (const fs::path& step : below) limit = std::min(limit, limit_of(group /= step, is_v2));
  return limit;
}

}  // namespace

std::optional<int> cgroup_cpu_limit(const fs::path& root) {
  int limit = unlimited;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string mount; std::getline(mounts, mount);)
    limit = std::min(limit, limit_under(root, mount));
  return limit == unlimited ? std::nullopt : std::optional(limit);
}

}  // namespace kiln::cpu
