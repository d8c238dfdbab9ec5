#include "runtime/dump.hpp"

#include <algorithm>
#include <array>
#include <fstream>

#include "core/fail.hpp"

namespace kiln::runtime {
namespace {

std::string file_name_for(std::string_view name) {
  constexpr std::size_t longest = 64;
  // Not `isalnum`, which follows the program's locale.
  const auto is_unsafe = [](char c) {
    return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9');
  };
  std::string safe(name.empty() ? "kernel" : name.substr(0, longest));
  std::ranges::replace_if(safe, is_unsafe, '_');
  return safe;
}

}  // namespace

Dump::Dump(std::filesystem::path folder, std::string_view name, const Digest& key)
    : folder_(std::move(folder)), stem_(fmt::format("{}-{:.8}", file_name_for(name), key.hex())) {
  std::error_code reported_by_write;
  std::filesystem::create_directories(folder_, reported_by_write);
}

void Dump::write_sources(const ir::Kernel& kernel, std::string_view source,
                         ir::Language language) const {
  static constexpr std::array extensions{"ll", "cu", "cl"};
  int position = 0;
  for (const auto& [step, text] : kernel.history)
    write(fmt::format("{}-{}.kir", position++, step), text);
  write("kir", ir::print(kernel));
  write(extensions.at(static_cast<std::size_t>(language)), source);
}

void Dump::write(std::string_view suffix, std::string_view text) const {
  std::ofstream file(folder_ / fmt::format("{}.{}", stem_, suffix));
  if (!(file << text << std::flush))
    fail("KILN_DUMP: cannot write to '{}'; name a writable folder, or unset it", folder_.string());
}

}  // namespace kiln::runtime
