#pragma once

#include <memory>
#include <vector>

#include "kiln/lang/matrix.hpp"

// Hopper's own instructions: clusters, the copy engine and warpgroup products. Any device but CUDA
// on sm_90 refuses them by name. Barrier indices and boxes are bounds-checked; their protocol is
// not.
namespace kiln::hopper {

/// The copy engine moves matrices in boxes of 64 x 64 elements.
inline constexpr int box_side = 64;
inline constexpr int box_elements = box_side * box_side;
inline constexpr int box_bytes = 2 * box_elements;
/// The consecutive threads of a block that do a product together.
inline constexpr int warpgroup_threads = 128;

/// This block's position in its cluster; see `KernelOptions::cluster_blocks`.
Val<int> cluster_rank();
/// Waits for every thread of the cluster, and publishes newly initialised `Barriers`.
void cluster_barrier(lang::Location where = lang::Location::current());
/// Takes registers for each thread of this warpgroup from the block's others, or gives them up.
void raise_registers(int count);
void lower_registers(int count);

/// Barriers in shared memory that count arrivals and copied bytes. Each alternates between
/// phases 0 and 1, and a phase ends when both counts are met.
class Barriers {
 public:
  explicit Barriers(int count, lang::Location where = lang::Location::current());

  /// By one thread, before a `cluster_barrier`.
  void initialize(int arrivals) const;
  void arrive_expecting(const lang::Index& which, int bytes) const;
  /// Arrives at the barrier in the block of the cluster that has `rank`.
  void arrive(const lang::Index& which, const Val<int>& rank) const;
  /// For the end of `phase`. Before the first has ended, phase 1 counts as ended.
  void wait(const lang::Index& which, const Val<int>& phase) const;

  const lang::Window& window() const { return window_; }

 private:
  lang::Window window_;
  int count_;
};

namespace detail {

lang::Value describe_matrix(const lang::Window& window, lang::Location where);
void copy_box(const lang::Value& matrix, const lang::Value& row, const lang::Value& column,
              const lang::Window& to, const lang::Index& box, const Barriers& barriers,
              const lang::Index& barrier, bool to_cluster);

struct Factor {
  lang::Window boxes;
  lang::Index box;
  bool runs_along_depth;
};
void start_product(const lang::Values& sums, const Factor& a, const Factor& b);
void wait_for_products(int pending, const lang::Values& sums);

}  // namespace detail

/// Shared memory for `count` boxes, which lie in the copy engine's own order.
template <HalfFloat T>
View<T> shared_boxes(int count, lang::Location where = lang::Location::current()) {
  return shared_array<T>(std::int64_t{count} * box_elements, 1024, where);
}

/// A kernel's matrix parameter as the copy engine reads it. Its rows are contiguous, and each
/// starts at a multiple of 16 bytes.
template <HalfFloat T>
class TiledMatrix {
 public:
  explicit TiledMatrix(const TensorView<const T>& matrix,
                       lang::Location where = lang::Location::current())
      : map_(detail::describe_matrix(matrix.window(), where)) {}

  /// By one thread. Starts to copy the box at `row` and `column`, zero outside the matrix, into box
  /// number `box`, and counts its bytes on a barrier: in every block of the cluster if
  /// `to_cluster`.
  void copy_box(const Val<int>& row, const Val<int>& column, const View<T>& boxes,
                const lang::Index& box, const Barriers& barriers, const lang::Index& barrier,
                bool to_cluster = false) const {
    detail::copy_box(map_, row.value(), column.value(), boxes.window(), box, barriers, barrier,
                     to_cluster);
  }

 private:
  lang::Value map_;
};

/// A warpgroup's sums for 64 rows and 64, 128, 192 or 256 columns, which start as zeros.
class WarpgroupSums {
 public:
  explicit WarpgroupSums(int columns, lang::Location where = lang::Location::current());

  /// Starts `*this += a * b` over 64 steps of depth, as one group. `a` is a box, and `b` one box
  /// for each 64 columns. An order says how the factor's boxes lay in its matrix.
  template <HalfFloat T>
  void start_product(const View<T>& a, const lang::Index& a_box, Order a_order, const View<T>& b,
                     const lang::Index& first_b_box, Order b_order) {
    detail::start_product(variables_, {a.window(), a_box, a_order == Order::row_major},
                          {b.window(), first_b_box, b_order == Order::column_major});
  }
  /// Until at most `pending` groups are unfinished. The sums may be read when none is.
  void wait(int pending = 0) { detail::wait_for_products(pending, variables_); }

  /// This thread's sums, and where each lies.
  int size() const { return static_cast<int>(variables_.size()); }
  Val<float> operator[](int position) const;
  static Val<int> row(int position);
  static Val<int> column(int position);

 private:
  lang::Values variables_;
};

}  // namespace kiln::hopper
