#include "core/shared_library.hpp"

#include <dlfcn.h>

#include "core/fail.hpp"

namespace kiln {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, std::string_view remedy)
    : remedy_(remedy) {
  std::string first_error;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL);
    name_ = name;
    if (handle_ != nullptr) return;
    if (first_error.empty()) first_error = dlerror();
  }
  fail<DeviceError>("{}; {}", first_error, remedy);
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail<DeviceError>("{} lacks {}; {}", name_, symbol, remedy_);
  return address;
}

}  // namespace kiln
