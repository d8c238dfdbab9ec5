#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// A library opened at run time. It is never closed: drivers keep threads and exit handlers.
class SharedLibrary {
 public:
  /// Opens the first of `names` that exists, or throws a `DeviceError` that ends with `remedy`.
  SharedLibrary(const std::vector<std::string>& names, std::string_view remedy);

  template <class Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
  std::string remedy_;
};

}  // namespace kiln

#define KILN_STRINGIFY(text) #text

/// Declares a member that holds `function`, found in the `SharedLibrary` member `library`. The name
/// is expanded first, as vendors' headers select the version of a function with a macro.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KILN_IMPORT(function)            \
  decltype(::function)* const function = \
      library.find<decltype(::function)>(KILN_STRINGIFY(function))
// NOLINTEND(bugprone-macro-parentheses)
