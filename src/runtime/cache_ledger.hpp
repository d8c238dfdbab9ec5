#pragma once

#include <cstdint>
#include <filesystem>

namespace kiln::runtime {

/// The running total of a cache folder's bytes, which spares a write from scanning the folder.
/// While one lives, other threads and processes wait to open theirs.
class CacheLedger {
 public:
  /// Both are zero if the ledger is new or damaged.
  struct Balance {
    std::uint64_t bytes = 0;
    std::int64_t scanned_at = 0;  ///< In seconds since 1970.
  };

  explicit CacheLedger(const std::filesystem::path& folder);
  CacheLedger(const CacheLedger&) = delete;
  CacheLedger& operator=(const CacheLedger&) = delete;
  ~CacheLedger();

  Balance read() const;
  void write(const Balance& balance) const;

 private:
  int file_;
};

}  // namespace kiln::runtime
