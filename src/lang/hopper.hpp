#pragma once

#include <span>

#include "lang/ptx.hpp"

// Clusters, the copy engine and warpgroup products (sm_90).
namespace kiln::lang {

inline constexpr int warpgroup_threads = 128;

/// Makes each `blocks` consecutive blocks of the kernel a cluster.
void use_clusters(int blocks);
/// Waits for every thread of the cluster, and publishes newly initialised `AsyncBarriers`.
void cluster_barrier();

/// Sets the registers of each thread of this warpgroup, taking from or giving to the block's
/// others.
void set_warpgroup_registers(int count, bool is_more);

/// A barrier in shared memory that counts both arrivals and copied bytes. It goes through phases 0,
/// 1, 0, ... and a phase ends when both counts are met.
class AsyncBarrier {
 public:
  explicit AsyncBarrier(const Value& address) : address_(address) {}

  /// By one thread, before a `cluster_barrier`.
  void initialize(int arrivals) const;
  void arrive_expecting(int bytes) const;
  /// Arrives at the barrier in `block` of the cluster.
  void arrive_in(const Value& block) const;
  /// Waits for the end of `phase`. Before the first has ended, phase 1 counts as ended.
  void wait(const Value& phase) const;
  const Value& address() const { return address_; }

 private:
  Value address_;
};

class AsyncBarriers {
 public:
  explicit AsyncBarriers(int count) : words_(Array::shared(DType::u64, count)), count_(count) {}

  void initialize(int arrivals) const {
    for (int i = 0; i < count_; ++i) (*this)[i].initialize(arrivals);
  }
  AsyncBarrier operator[](const Value& index) const {
    return AsyncBarrier(address_of(words_, index));
  }

 private:
  Array words_;
  int count_;
};

/// A stack of matrices for the copy engine; see `ir::TensorMap`. The sizes are i64 parameters.
class TensorMap {
 public:
  TensorMap(const Array& buffer, const Value& row_length, const Value& rows, const Value& pitch,
            const Value& steps);
  explicit TensorMap(const Value& address) : address_(address) {}

  const Value& address() const { return address_; }

  /// Starts to copy one box, zero outside the matrix, to a shared address that is aligned to 1024
  /// bytes, and counts its bytes on `barrier`. Both apply to every block of the cluster if
  /// `to_all`.
  void copy_box(const Value& to, const Value& column, const Value& row, const Value& step,
                const Value& barrier, bool to_all) const;

 private:
  Value address_;
};

/// 16 steps of depth of a factor that `copy_box` put in consecutive boxes.
struct BoxedFactor {
  Value address;
  bool runs_along_depth;
  int first_depth;
};

/// Starts `sums = a * b`, or `+=` if `accumulates`, for 64 rows and twice as many columns as a
/// thread has sums. Each subgroup has 16 rows, as fragments of 16 x 8 from left to right.
void start_warpgroup_product(std::span<const Variable> sums, const BoxedFactor& a,
                             const BoxedFactor& b, DType type, bool accumulates);
/// Before the first product on sums that other instructions have touched.
void fence_warpgroup_sums();
/// Closes a group of products.
void commit_warpgroup_products();
/// Waits until at most `pending` groups are unfinished. `sums` may be read after it.
void wait_for_warpgroup_products(int pending, std::span<const Variable> sums = {});

}  // namespace kiln::lang
