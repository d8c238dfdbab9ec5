#pragma once

#include <kiln/kiln.hpp>

#include "common/check.hpp"

namespace bench {

/// For what comes out of f32 products under the current options.
inline double f32_product_tolerance() {
  return kiln::matmul_options().allow_tf32 ? tf32_tolerance : f32_tolerance;
}

}  // namespace bench
