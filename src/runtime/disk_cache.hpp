#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "core/hash.hpp"

namespace kiln::runtime {

/// Entries in a folder that processes share. The cache is disposable: an entry that is damaged is a
/// miss, and a folder that cannot be used is no cache.
class DiskCache {
 public:
  struct Usage {
    std::uint64_t entries = 0;
    std::uint64_t bytes = 0;
  };

  DiskCache(const std::filesystem::path& root, std::uint64_t cap_bytes)
      : folder_(root / "v1"), cap_bytes_(cap_bytes) {}

  const std::filesystem::path& folder() const { return folder_; }

  std::optional<std::string> read(const Digest& key) const;
  /// Past the cap, the least recently used entries go.
  void write(const Digest& key, const std::string& binary) const;

  // Both throw if the folder is there and cannot be used, and pass over files that are not Kiln's.
  Usage usage() const;
  /// Returns how many entries it removed.
  std::uint64_t clear() const;

 private:
  bool is_private() const;
  bool exists() const;
  /// Scans the folder, and returns the bytes that are left.
  std::uint64_t trim() const;

  std::filesystem::path folder_;
  std::uint64_t cap_bytes_;
};

// The cache under `KILN_CACHE_DIR`, with the cap of `KILN_CACHE_MB`.
std::optional<std::string> read_cache_entry(const Digest& key);
void write_cache_entry(const Digest& key, const std::string& binary);

}  // namespace kiln::runtime
