#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kernels/matmul/scheme.hpp"

namespace kiln::kernels {

/// A product whose factors are as tensor cores read them: 16-bit, contiguous along their lines or
/// along the depth, and with every other stride a positive multiple of 16 bytes.
struct TensorCoreProduct {
  /// The original one, but reading `matmul`'s factors.
  Fusion fusion;
  Product matmul;

  // For f32.
  std::optional<Evidence> evidence;
  int evidence_term = 0;
  /// For A and B: the elements from one piece to the next, and the term that undoes a line's scale.
  std::array<Size, 2> piece_strides;
  std::array<int, 2> unscale_terms{};

  const Product::Factor& factor(int side) const { return side == 0 ? matmul.a : matmul.b; }
  bool runs_along_depth(int side) const { return factor(side).depth_stride.is_literal(1); }
  int line_axis(int side) const { return fusion.rank() - 2 + side; }

  /// Runs `body` for the scheme that the data calls for, unless that is `fma`. It is told the type
  /// of the pieces, and which pairs of them correct the first.
  using Body = std::function<void(DType type, Corrections corrections)>;
  void dispatch(const lang::Value& scheme, const Body& body) const;
  lang::Value decide(const Frame& frame) const;
  /// The most pieces that any scheme reads of each factor.
  int most_pieces() const { return evidence ? 3 : 1; }
};

/// Appends the stages that copy or split the factors, where they need it.
TensorCoreProduct prepare_pieces(const Fusion& fusion, const Product& matmul,
                                 const ir::Target& target, const AllocateScratch& allocate,
                                 std::vector<Stage>& stages);

}  // namespace kiln::kernels
