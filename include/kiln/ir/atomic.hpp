#pragma once

#include <cstdint>

namespace kiln::ir {

enum class Atomic : std::uint8_t {
  add,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  exchange,
  compare_exchange
};

}  // namespace kiln::ir
