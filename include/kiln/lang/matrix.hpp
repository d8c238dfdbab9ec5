#pragma once

#include <cstdint>

#include "kiln/lang/view.hpp"

// Products of small matrices by a subgroup, and copies that overlap with them. They use tensor
// cores and asynchronous copies on CUDA from sm_80, and are emulated elsewhere.
namespace kiln {

inline constexpr int fragment_side = 16;

enum class Order : std::uint8_t { row_major, column_major };

template <class T>
concept HalfFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

/// A 16 x 16 matrix that is spread over the lanes of a subgroup, and starts as zeros. All lanes
/// must use it together, with the same arguments, and a block must consist of whole subgroups.
template <lang::FragmentRole role, class T>
class Fragment {
 public:
  explicit Fragment(lang::Location where = lang::Location::current())
      : storage_(lang::new_fragment(dtype_of<T>, where)) {}
  Fragment(const Fragment&) = delete;
  Fragment& operator=(const Fragment&) = delete;
  Fragment(Fragment&&) noexcept = default;
  Fragment& operator=(Fragment&&) = delete;
  ~Fragment() = default;

  /// From the matrix that starts at `from[first]`, with its rows, or its columns, `pitch` apart.
  void load(const View<const T>& from, const lang::Index& first, const lang::Index& pitch,
            Order order = Order::row_major) {
    move(false, from.window(), first, pitch, order);
  }
  void store(const View<T>& to, const lang::Index& first, const lang::Index& pitch,
             Order order = Order::row_major) const
    requires(role == lang::FragmentRole::sums)
  {
    move(true, to.window(), first, pitch, order);
  }
  void fill(const Val<T>& value)
    requires(role == lang::FragmentRole::sums)
  {
    lang::fill_fragment(storage_, value.value());
  }

  const lang::Window& storage() const { return storage_; }

 private:
  void move(bool is_store, const lang::Window& matrix, const lang::Index& first,
            const lang::Index& pitch, Order order) const {
    const lang::Value one = Val<int>(1).value();
    const bool by_rows = order == Order::row_major;
    lang::move_fragment(is_store, role, storage_, matrix, first.value, by_rows ? pitch.value : one,
                        by_rows ? one : pitch.value, first.where);
  }

  lang::Window storage_;
};

template <HalfFloat T>
using LeftFragment = Fragment<lang::FragmentRole::a, T>;
template <HalfFloat T>
using RightFragment = Fragment<lang::FragmentRole::b, T>;
using SumFragment = Fragment<lang::FragmentRole::sums, float>;

/// `sums += a * b`.
template <HalfFloat T>
void multiply_add(SumFragment& sums, const Fragment<lang::FragmentRole::a, T>& a,
                  const Fragment<lang::FragmentRole::b, T>& b,
                  lang::Location where = lang::Location::current()) {
  lang::multiply_fragments(sums.storage(), a.storage(), b.storage(), dtype_of<T>, where);
}

/// Starts to copy `count` elements for this thread. It is asynchronous from device to shared
/// memory, if Kiln can see that both ends and the length are multiples of 16 bytes.
template <Element T>
void copy_async(const std::type_identity_t<View<const T>>& from, const lang::Index& from_first,
                const View<T>& to, const lang::Index& to_first, int count) {
  const lang::Place source = lang::locate(from.window(), from_first.value, count, from_first.where);
  lang::copy_async(source, lang::locate(to.window(), to_first.value, count, to_first.where), count);
}
/// Closes a group of this thread's copies.
void commit_copies();
/// Waits until at most `pending` of this thread's groups are unfinished. Other threads see the
/// copies after a `barrier` that follows.
void wait_for_copies(int pending = 0);

}  // namespace kiln
