#pragma once

#include <string>

#include "ir/target.hpp"

namespace kiln::codegen {

/// The types, macros and functions through which one generated body compiles as CUDA C++ or as
/// OpenCL C.
std::string c_prelude(const ir::Target& target, bool is_users);

}  // namespace kiln::codegen
