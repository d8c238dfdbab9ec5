#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/hash.hpp"
#include "ir/kernel.hpp"
#include "ir/target.hpp"

namespace kiln::runtime {

/// One kernel's files under `KILN_DUMP`, each named `<name>-<key>.<suffix>`.
class Dump {
 public:
  /// `name` may be any bytes: only a short, harmless likeness of it reaches the file names.
  Dump(std::filesystem::path folder, std::string_view name, const Digest& key);

  /// The IR at each step of its history and at the end, and the source generated from it.
  void write_sources(const ir::Kernel& kernel, std::string_view source,
                     ir::Language language) const;
  void write(std::string_view suffix, std::string_view text) const;

 private:
  std::filesystem::path folder_;
  std::string stem_;
};

}  // namespace kiln::runtime
