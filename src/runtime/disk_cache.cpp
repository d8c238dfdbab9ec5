#include "runtime/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>
#include <sstream>
#include <vector>

#include "core/settings.hpp"
#include "runtime/cache_ledger.hpp"

namespace kiln::runtime {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t key_digits = 32;
/// A draft this old has lost its writer.
constexpr std::chrono::hours draft_life{1};
/// A cache under its cap is scanned this often, for dead drafts and to correct the ledger.
constexpr std::int64_t scan_seconds = 86'400;

/// An entry is this line, and then the binary.
std::string header(const Digest& key, std::string_view binary) {
  return fmt::format("{} {}\n", key.hex(), digest(binary).hex());
}

struct File {
  fs::path path;
  std::uint64_t bytes;
  fs::file_time_type used;
  bool is_draft;
};

/// Whether it is named `<key>` or `<key>.<thread>.tmp`, and starts with as much of the key as fits.
bool is_kilns(const fs::path& path) {
  const std::string name = path.filename();
  if (std::min(name.find_first_not_of("0123456789abcdef"), name.size()) != key_digits) return false;
  if (name.size() > key_digits && (name[key_digits] != '.' || !name.ends_with(".tmp")))
    return false;
  std::string start(key_digits, '\0');
  std::ifstream file(path, std::ios::binary);
  start.resize(file.read(start.data(), key_digits).gcount());
  return file.is_open() && name.starts_with(start);
}

std::vector<File> scan(const fs::path& folder) {
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator each(folder, error), end; each != end; each.increment(error)) {
    if (each->is_symlink(error) || !each->is_regular_file(error) || !is_kilns(each->path()))
      continue;
    const std::uint64_t bytes = each->file_size(error);
    if (error) continue;
    const fs::file_time_type used = each->last_write_time(error);
    if (!error) files.push_back({each->path(), bytes, used, each->path().has_extension()});
  }
  return files;
}

}  // namespace

// The folder must be this user's alone to write, since its entries are run as code.
bool DiskCache::is_private() const {
  struct stat status {};
  return lstat(folder_.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool DiskCache::exists() const {
  if (!fs::exists(folder_)) return false;
  if (is_private()) return true;
  fail(
      "the disk cache is off: '{}' is not a folder that only you can write to; make it one, or set "
      "KILN_CACHE_DIR",
      folder_.string());
}

std::optional<std::string> DiskCache::read(const Digest& key) const {
  if (!is_private()) return std::nullopt;
  const fs::path path = folder_ / key.hex();
  std::ifstream file(path, std::ios::binary);
  std::string first_line;
  std::ostringstream binary;
  std::getline(file, first_line);
  binary << file.rdbuf();
  if (first_line + '\n' != header(key, binary.view())) return std::nullopt;
  // The time of change stands for the last use, since many file systems keep no access times.
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return std::move(binary).str();
}

void DiskCache::write(const Digest& key, const std::string& binary) const {
  std::error_code error;
  fs::create_directories(folder_.parent_path(), error);
  mkdir(folder_.c_str(), S_IRWXU);
  if (!is_private())
    return log_message("running without a disk cache: {} is not a private folder",
                       folder_.string());
  const std::string first_line = header(key, binary);
  const std::uint64_t bytes = first_line.size() + binary.size();
  if (bytes > cap_bytes_) return;

  // Published by a rename, so that another process sees all of it or none.
  const fs::path draft = folder_ / fmt::format("{}.{}.tmp", key.hex(), gettid());
  std::ofstream file(draft, std::ios::binary);
  file << first_line << binary;
  file.close();
  const CacheLedger ledger(folder_);
  const fs::path entry = folder_ / key.hex();
  CacheLedger::Balance balance = ledger.read();
  if (const std::uint64_t replaced = fs::file_size(entry, error); !error)
    balance.bytes -= std::min(replaced, balance.bytes);
  if (file) fs::rename(draft, entry, error);
  if (!file || error) {
    fs::remove(draft, error);
    return;
  }
  balance.bytes += bytes;
  const std::int64_t now = std::time(nullptr);
  if (balance.bytes > cap_bytes_ || std::abs(now - balance.scanned_at) > scan_seconds)
    balance = {trim(), now};
  ledger.write(balance);
}

std::uint64_t DiskCache::trim() const {
  std::vector<File> files = scan(folder_);
  std::ranges::sort(files, {}, &File::used);
  std::uint64_t bytes = 0;
  for (const File& file : files) bytes += file.is_draft ? 0 : file.bytes;
  // To below the cap, so that many writes pass before the next scan.
  const std::uint64_t goal = bytes > cap_bytes_ ? cap_bytes_ - cap_bytes_ / 10 : bytes;
  const fs::file_time_type stale = fs::file_time_type::clock::now() - draft_life;
  std::error_code ignored;
  for (const File& file : files) {
    if (file.is_draft) {
      if (file.used < stale) fs::remove(file.path, ignored);
    } else if (bytes > goal && fs::remove(file.path, ignored)) {
      bytes -= file.bytes;
    }
  }
  return bytes;
}

DiskCache::Usage DiskCache::usage() const {
  Usage usage;
  if (!exists()) return usage;
  for (const File& file : scan(folder_)) {
    if (file.is_draft) continue;
    ++usage.entries;
    usage.bytes += file.bytes;
  }
  return usage;
}

std::uint64_t DiskCache::clear() const {
  if (!exists()) return 0;
  const CacheLedger ledger(folder_);
  ledger.write({});
  std::uint64_t removed = 0;
  for (const File& file : scan(folder_)) {
    if (fs::remove(file.path) && !file.is_draft) ++removed;
  }
  return removed;
}

std::optional<std::string> read_cache_entry(const Digest& key) {
  if (settings().cache_dir.empty()) return std::nullopt;
  return DiskCache(settings().cache_dir, settings().cache_bytes).read(key);
}

void write_cache_entry(const Digest& key, const std::string& binary) {
  if (settings().cache_dir.empty()) return;
  DiskCache(settings().cache_dir, settings().cache_bytes).write(key, binary);
}

}  // namespace kiln::runtime
