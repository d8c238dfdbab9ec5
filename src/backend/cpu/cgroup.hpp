#pragma once

#include <filesystem>
#include <optional>

namespace kiln::cpu {

/// The tightest CPU quota of this process's control groups (v1 and v2) and their ancestors, rounded
/// up to whole CPUs. `root` stands for `/`, in which it reads `proc/self` and the mounts named
/// there.
std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root);

}  // namespace kiln::cpu
