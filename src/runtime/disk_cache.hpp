#pragma once

#include <optional>
#include <string>

#include "core/hash.hpp"

// Compiled kernels under `KILN_CACHE_DIR`, shared between processes. The cache is disposable: an
// entry that is damaged is a miss, and a folder that cannot be used is no cache.
namespace kiln::runtime {

std::optional<std::string> read_cache_entry(const Digest& key);
void write_cache_entry(const Digest& key, const std::string& binary);

}  // namespace kiln::runtime
