#include "runtime/cache_ledger.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "core/hash.hpp"

namespace kiln::runtime {
namespace {

struct Record {
  CacheLedger::Balance balance;
  Digest check;
};

Digest digest_of(const CacheLedger::Balance& balance) {
  return digest({reinterpret_cast<const char*>(&balance), sizeof balance});
}

}  // namespace

// Failures are let pass: without a ledger every write scans, and without a lock the total drifts
// until the next scan.
CacheLedger::CacheLedger(const std::filesystem::path& folder)
    : file_(open((folder / "kiln-ledger").c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW,
                 S_IRUSR | S_IWUSR)) {
  while (flock(file_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

CacheLedger::~CacheLedger() {
  if (file_ < 0) return;
  // Closing alone would leave it locked if a forked child has the descriptor.
  flock(file_, LOCK_UN);
  close(file_);
}

CacheLedger::Balance CacheLedger::read() const {
  Record record;
  const bool is_whole = pread(file_, &record, sizeof record, 0) == sizeof record;
  return is_whole && record.check == digest_of(record.balance) ? record.balance : Balance{};
}

void CacheLedger::write(const Balance& balance) const {
  const Record record{balance, digest_of(balance)};
  std::ignore = pwrite(file_, &record, sizeof record, 0);
}

}  // namespace kiln::runtime
