#include "runtime/sites.hpp"

#include <fmt/printf.h>

#include <bit>
#include <deque>
#include <map>
#include <mutex>

#include "core/bits.hpp"
#include "core/fail.hpp"

namespace kiln::runtime {
namespace {

struct Registry {
  std::mutex mutex;
  std::deque<const Site*> sites{nullptr};
  std::map<std::vector<Site>, std::uint32_t> firsts;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::string value_text(std::uint64_t word) {
  constexpr int unused = 64 - fault_value_bits;
  const std::int64_t value = static_cast<std::int64_t>(word << unused) >> unused;
  const bool is_clamped = std::abs(value) >= (std::int64_t{1} << (fault_value_bits - 1)) - 1;
  return fmt::format("{}{}", value, is_clamped ? " or beyond" : "");
}

template <class T>
std::string convert(const std::string& conversion, T value) {
  return fmt::sprintf(conversion, value);
}

std::string convert(const std::string& conversion, DType type, std::uint64_t bits) {
  const bool wants_float =
      std::string_view("aAeEfFgG").find(conversion.back()) != std::string_view::npos;
  if (wants_float != is_floating(type))
    fail("device_printf: {} cannot print a value of {}", conversion, type);
  if (type == DType::f64) return convert(conversion, std::bit_cast<double>(bits));
  if (type == DType::f32)
    return convert(conversion, std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  if (size_of(type) < 8 && type != DType::u32)
    return convert(conversion, static_cast<int>(extend_bits(bits, type)));
  const std::string wide =
      conversion.substr(0, conversion.find_first_of("hlzjt", 1)).substr(0, conversion.size() - 1) +
      "ll" + conversion.back();
  return type == DType::u64 && (conversion.back() == 'd' || conversion.back() == 'i')
             ? convert(wide.substr(0, wide.size() - 1) + 'u', bits)
             : convert(wide, bits);
}

}  // namespace

std::uint32_t register_sites(const std::vector<Site>& sites) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  if (all.sites.size() + sites.size() >= std::size_t{1} << (64 - fault_value_bits))
    fail(
        "too many different kernels have been traced; keep kernels, and pass what varies as a Val");
  const auto [entry, is_new] = all.firsts.try_emplace(sites, all.sites.size());
  for (std::size_t i = 0; is_new && i < sites.size(); ++i) all.sites.push_back(&entry->first[i]);
  return entry->second;
}

const Site* find_site(std::uint64_t number) {
  Registry& all = registry();
  const std::lock_guard lock(all.mutex);
  return number < all.sites.size() ? all.sites[number] : nullptr;
}

std::string format_print(const Site& site, std::span<const std::uint32_t> words) {
  const std::string& format = site.text;
  std::string text;
  std::size_t used = 0;
  for (std::size_t at = 0; at < format.size(); ++at) {
    if (format[at] != '%' || format[at + 1] == '%') {
      text += format[at];
      at += format[at] == '%' ? 1 : 0;
      continue;
    }
    const std::size_t end = format.find_first_not_of("-+ #0123456789.hlzjt", at + 1);
    if (end == std::string::npos ||
        std::string_view("diuoxXcaAeEfFgG").find(format[end]) == std::string_view::npos)
      fail("device_printf: {:?} has a conversion that is not for a number", format);
    if (used == site.printed.size())
      fail("device_printf: {:?} needs more than {} values", format, used);
    try {
      text += convert(format.substr(at, end + 1 - at), site.printed[used],
                      words[2 * used] | std::uint64_t{words[2 * used + 1]} << 32);
    } catch (const fmt::format_error& error) {
      fail("device_printf: {:?}: {}", format, error.what());
    }
    ++used;
    at = end;
  }
  if (used < site.printed.size())
    fail("device_printf: {:?} prints {} of {} values", format, used, site.printed.size());
  return text;
}

std::exception_ptr describe_fault(std::uint64_t index_word, std::uint64_t size_word) {
  const Site* site = find_site(index_word >> fault_value_bits);
  if (site == nullptr)
    return std::make_exception_ptr(
        KernelError("a kernel without bounds checks wrote outside its arrays"));
  const std::string index = value_text(index_word);
  const std::string size = size_word >> fault_value_bits == index_word >> fault_value_bits
                               ? ", whose size is " + value_text(size_word)
                               : "";
  switch (site->kind) {
    case Site::Kind::index:
      return std::make_exception_ptr(
          IndexError(fmt::format("{}: index {} is out of range for {}{}; the access was skipped",
                                 site->text, index, site->array, size)));
    case Site::Kind::slice:
      return std::make_exception_ptr(IndexError(fmt::format(
          "{}: a slice from or to {} does not fit in {}{}", site->text, index, site->array, size)));
    case Site::Kind::shared_memory:
      return std::make_exception_ptr(
          KernelError(fmt::format("{} at byte {} of {}", site->text, index, site->array)));
    default: return std::make_exception_ptr(KernelError(site->text));
  }
}

}  // namespace kiln::runtime
