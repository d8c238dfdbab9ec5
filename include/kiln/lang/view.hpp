#pragma once

#include <cstdint>
#include <ranges>
#include <type_traits>
#include <utility>

#include "kiln/lang/math.hpp"

// Arrays in the kernel language. An access that is out of range is skipped, and reads as zero; the
// host's next wait for the stream then throws `IndexError`.
namespace kiln {
namespace lang {

/// Any integer, with the line that it was written on.
struct Index {
  template <class X>
    requires Integers<X> || Integer<X>
  Index(const X& index, Location location = Location::current()) : where(location) {
    if constexpr (Traced<X>) {
      value = index.get().value();
    } else {
      value = std::in_range<int>(+index) ? Val<int>(index).value() : Val<X>(index).value();
    }
  }

  Value value;
  Location where;
};

}  // namespace lang

/// An element of an array. It is read when it is named, so `auto old = x[i]` is a value, and only
/// `x[i]` itself can be assigned to.
template <class T>
class Ref : public Val<std::remove_const_t<T>> {
  using Content = Val<std::remove_const_t<T>>;

 public:
  explicit Ref(const lang::Place& place)
      : Ref(place, lang::load(place, lang::form_of<std::remove_const_t<T>>.part,
                              lang::form_of<std::remove_const_t<T>>.parts())) {}
  Ref(const Ref&) = default;
  ~Ref() = default;

  // NOLINTBEGIN(misc-unconventional-assign-operator): the element, not this object, is assigned
  void operator=(const Ref& other) &&
        requires(!std::is_const_v<T>)
  {
    std::move(*this) = other.get();
  }
  template <class X>
    requires(!std::is_const_v<T> && std::is_convertible_v<const X&, Content>)
  void operator=(const X& value) && {
    const Content& content = value;
    if (!is_update_) lang::discard(loaded_);
    lang::store(place_, content.parts());
  }
  // NOLINTEND(misc-unconventional-assign-operator)
  KILN_COMPOUND_ASSIGNMENTS(&&, std::move(updated()))

  /// A field of a struct.
  template <class S, class Field>
  Ref<std::conditional_t<std::is_const_v<T>, const Field, Field>> operator[](Field S::*member) && {
    static_assert(std::is_same_v<S, std::remove_const_t<T>>);
    lang::Place field = std::move(*this).place();
    field.byte_offset += lang::offset_of(member);
    return Ref<std::conditional_t<std::is_const_v<T>, const Field, Field>>(field);
  }
  template <class S, class Field>
  Val<Field> operator[](Field S::*member) const& {
    return this->get()[member];
  }

  /// For an operation that does its own reading.
  const lang::Place& place() && {
    lang::discard(loaded_);
    return place_;
  }

 private:
  Ref(const lang::Place& place, lang::Loaded loaded)
      : Content(Content::of_parts(loaded.parts)), place_(place), loaded_(std::move(loaded)) {}

  Ref& updated() {
    is_update_ = true;
    return *this;
  }

  lang::Place place_;
  lang::Loaded loaded_;
  bool is_update_ = false;
};

/// Adjacent elements in device, shared, local or constant memory. A kernel's parameter of this type
/// takes a `Span`, or a container.
template <class T>
class View {
  using Plain = std::remove_const_t<T>;

 public:
  explicit View(const lang::Window& window) : window_(window) {}
  operator View<const T>() const
    requires(!std::is_const_v<T>)
  {
    return View<const T>(window_);
  }

  Val<std::int64_t> size() const { return Val<std::int64_t>::of(window_.size); }

  Ref<T> operator[](const lang::Index& index) const {
    return Ref<T>(lang::locate(window_, index.value, 1, index.where));
  }

  /// `width` elements from `first`, which needs no alignment. Where Kiln can see that it is
  /// aligned, as in `4 * i`, they move as one.
  auto load(const lang::Index& first, int width) const
    requires Element<Plain>
  {
    return Vec<Plain>::of_parts(
        lang::load(lang::locate(window_, first.value, width, first.where), dtype_of<Plain>, width)
            .parts);
  }
  template <class X>
    requires(!std::is_const_v<T> && std::is_convertible_v<const X&, Vec<Plain>>)
  void store(const lang::Index& first, const X& vector) const {
    const Vec<Plain>& values = vector;
    lang::store(lang::locate(window_, first.value, values.width(), first.where), values.parts());
  }

  /// `count` elements from `first`. One that does not fit is reported, and empty.
  View slice(const lang::Index& first, const lang::Index& count) const {
    return View(lang::slice(window_, first.value, count.value, first.where));
  }

  /// The same bytes as elements of `Other`, to which they must be aligned.
  template <class Other>
  View<std::conditional_t<std::is_const_v<T>, const Other, Other>> reinterpret(
      lang::Location where = lang::Location::current()) const {
    return View<std::conditional_t<std::is_const_v<T>, const Other, Other>>(
        lang::reinterpret(window_, lang::form_of<std::remove_const_t<Other>>, where));
  }

  const lang::Window& window() const { return window_; }

 private:
  lang::Window window_;
};

/// Uninitialised memory that the threads of a block share.
template <class T>
View<T> shared_array(std::int64_t count, int alignment = 64,
                     lang::Location where = lang::Location::current()) {
  return View<T>(lang::shared_window(lang::form_of<T>, count, alignment, where));
}

/// Zeros of one thread. They stay in registers if every index is known when the kernel is compiled.
template <class T>
View<T> local_array(std::int64_t count, lang::Location where = lang::Location::current()) {
  return View<T>(lang::local_window(lang::form_of<T>, count, where));
}

/// A copy of `values`, which is compiled into the kernel.
template <std::ranges::contiguous_range Values>
auto constant_array(const Values& values, lang::Location where = lang::Location::current()) {
  using T = std::ranges::range_value_t<Values>;
  return View<const T>(lang::constant_window(lang::form_of<T>, std::ranges::data(values),
                                             std::ranges::size(values), where));
}

/// An array with axes and strides, whose rank is fixed when the kernel is traced. A kernel's
/// parameter of this type takes a `Strided`.
template <class T>
class TensorView {
 public:
  TensorView(const lang::Window& window, lang::Values sizes, lang::Values strides)
      : window_(window), sizes_(std::move(sizes)), strides_(std::move(strides)) {}

  int rank() const { return static_cast<int>(sizes_.size()); }
  // A negative axis counts from the end.
  Val<std::int64_t> size(int axis) const { return along(sizes_, axis); }
  Val<std::int64_t> stride(int axis) const { return along(strides_, axis); }

  /// One index for each axis.
  template <class... Rest>
  Ref<T> operator()(const lang::Index& first, const Rest&... rest) const {
    return Ref<T>(lang::locate(window_, sizes_, strides_, {first.value, lang::Index(rest).value...},
                               first.where));
  }
  /// For code that works with any rank.
  Ref<T> at(const std::vector<Val<std::int64_t>>& indices,
            lang::Location where = lang::Location::current()) const {
    lang::Values values;
    for (const Val<std::int64_t>& index : indices) values.push_back(index.value());
    return Ref<T>(lang::locate(window_, sizes_, strides_, values, where));
  }

  const lang::Window& window() const { return window_; }

 private:
  Val<std::int64_t> along(const lang::Values& values, int axis) const {
    return Val<std::int64_t>::of(
        values[static_cast<std::size_t>(Axes(axis).resolve("TensorView", rank())[0])]);
  }

  lang::Window window_;
  lang::Values sizes_;
  lang::Values strides_;
};

/// Quantised integers of 2, 4 or 8 bits, packed from the low bits of each word up.
template <int bits, bool is_signed = true>
  requires(bits == 2 || bits == 4 || bits == 8)
class PackedView {
 public:
  template <class Word>
    requires Integer<std::remove_const_t<Word>>
  explicit PackedView(const View<Word>& words) : window_(words.window()) {}

  Val<std::int64_t> size() const {
    return Val<std::int64_t>::of(window_.size) * (8 * window_.form.bytes / bits);
  }
  Val<int> operator[](const lang::Index& index) const {
    return Val<int>::of(lang::unpack(window_, index.value, bits, is_signed, index.where));
  }
  /// The integer times the scale of its group of `group_size`.
  template <class Scale, lang::Integers I>
  Val<float> dequantize(const I& index, const View<Scale>& scales, int group_size,
                        lang::Location where = lang::Location::current()) const {
    const Val<float> value = cast<float>((*this)[{index, where}]);
    return value * cast<float>(scales[{index / group_size, where}]);
  }

  /// One word of the low bits of `values`, as many as fit.
  template <Integer Word>
  static Val<Word> pack(const Vec<int>& values) {
    lang::common_width({static_cast<std::size_t>(values.width()), 8 * sizeof(Word) / bits});
    Val<Word> word;
    for (int i = 0; i < values.width(); ++i)
      word = word | cast<Word>(values[i] & ((1 << bits) - 1)) << i * bits;
    return word;
  }

 private:
  lang::Window window_;
};

}  // namespace kiln
