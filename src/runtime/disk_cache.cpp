#include "runtime/disk_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/settings.hpp"

namespace kiln::runtime {
namespace {

namespace fs = std::filesystem;

/// Empty unless the folder is this user's alone to write, since its entries are run as code.
fs::path cache_folder() {
  if (settings().cache_dir.empty()) return {};
  fs::path folder = fs::path(settings().cache_dir) / "v1";
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status {};
  if (lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
      status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    return folder;
  }
  log_message("running without a disk cache: {} is not a private folder", folder.string());
  return {};
}

/// An entry is this line, and then the binary.
std::string header(const Digest& key, std::string_view binary) {
  return fmt::format("{} {}\n", key.hex(), digest(binary).hex());
}

}  // namespace

std::optional<std::string> read_cache_entry(const Digest& key) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return std::nullopt;
  std::ifstream file(folder / key.hex(), std::ios::binary);
  std::string first_line;
  std::ostringstream binary;
  std::getline(file, first_line);
  binary << file.rdbuf();
  if (first_line + '\n' != header(key, binary.view())) return std::nullopt;
  return std::move(binary).str();
}

void write_cache_entry(const Digest& key, const std::string& binary) {
  const fs::path folder = cache_folder();
  if (folder.empty()) return;
  // Published by a rename, so that another process sees all of it or none.
  const fs::path draft = folder / fmt::format("{}.{}.tmp", key.hex(), gettid());
  std::ofstream file(draft, std::ios::binary);
  file << header(key, binary) << binary;
  file.close();
  std::error_code ignored;
  if (file) fs::rename(draft, folder / key.hex(), ignored);
  fs::remove(draft, ignored);
}

}  // namespace kiln::runtime
