#pragma once

#include <cstdint>

namespace kiln {

/// The instructions that large products use on CUDA. Other devices have one kind.
enum class MatmulEngine : std::uint8_t {
  fastest,
  mma_sync,  ///< As on sm_80, even where `wgmma` exists.
  fma,       ///< No tensor cores.
  cublas,    ///< cuBLASLt, for every floating product whose layout it can take. An error if it is
             ///< missing.
};

struct alignas(2) MatmulOptions {
  /// Lets an f32 product round its operands to 11 significant bits, as TF32 does.
  bool allow_tf32 = false;
  MatmulEngine engine = MatmulEngine::fastest;

  friend bool operator==(const MatmulOptions&, const MatmulOptions&) = default;
};

}  // namespace kiln
