#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "kernels/function.hpp"
#include "kernels/layout.hpp"
#include "kiln/core/matmul_options.hpp"

namespace kiln::kernels {

/// Buffers and scalars are numbered by whoever builds the fusion.
using BufferId = int;

/// Two i64 for each index check: an index that failed it, and the bound, which is never zero.
inline constexpr BufferId fault_buffer = -1;
/// Where users' kernels print.
inline constexpr BufferId print_buffer = -2;

/// A value at each point of a fusion's domain.
struct Term {
  enum class Kind : std::uint8_t {
    load,      ///< Buffer `source` through `layout`.
    scalar,    ///< Scalar argument `source`.
    position,  ///< `layout` itself.
    apply,     ///< `function` of the operands.
    check,     ///< The operand if it is below `extent`; else zero, reported as fault `source`.
    gather,    ///< A load that is moved by `stride` times the operand.
    reduce,    ///< `reduction` of the operands along the reduced axes.
    product,   ///< The fusion's matrix product.
    scatter,  ///< Sums the first operand into `extent` places `stride` apart, chosen by the second.
  };

  Kind kind;
  DType type;
  std::vector<int> operands;
  int source = 0;
  Layout layout;
  const Function* function = nullptr;
  Reduction reduction = Reduction::sum;
  Size extent;
  Size stride;

  bool reads_buffer() const { return kind == Kind::load || kind == Kind::gather; }
  bool has_layout() const { return reads_buffer() || kind == Kind::position; }
};

struct Store {
  int term;
  BufferId buffer;
  Layout layout;
};

/// A matrix product whose result has the fusion's domain: `[batch..., m, n]`.
struct Product {
  struct Factor {
    BufferId buffer;
    Layout layout;  ///< Over the domain; constant along the other factor's axis.
    Size depth_stride;
  };

  DType type;
  Size depth;
  Factor a;
  Factor b;
  MatmulOptions options;
  /// Unless zero, the first axis of the domain numbers parts of the depth, each this long.
  Size part_depth;

  Size depth_of_part() const { return part_depth.is_literal(0) ? depth : part_depth; }
};

/// The work of one kernel: terms, each after its operands, over one domain, and which to store.
struct Fusion {
  Sizes shape;
  unsigned reduced_axes = 0;  ///< A bit for each.
  std::vector<Term> terms;
  std::vector<Store> stores;
  std::optional<Product> product;

  int rank() const { return static_cast<int>(shape.size()); }
  bool is_reduced(int axis) const { return (reduced_axes >> axis & 1U) != 0; }
  /// After `normalize`, the reduced axes follow this many others.
  int kept_rank() const;
  /// Whether a layout moves along any reduced axis.
  bool varies_in_row(const Layout& layout) const;

  /// Once for each way in which it is read.
  std::vector<BufferId> buffers_read() const;

  int add(Term term);
  int load(BufferId buffer, DType type, Layout layout);
  int apply(const Function& function, DType type, std::vector<int> operands);
  int reduce(Reduction reduction, int operand);
  std::vector<Layout*> layouts();
  /// Removes the terms that no store needs.
  void prune();
};

/// The same work on the fewest axes, with at least one that is kept, and the reduced ones last and
/// in memory order. Strides of 0 and 1 become literals. A product keeps its axes.
Fusion normalize(Fusion fusion);

}  // namespace kiln::kernels
