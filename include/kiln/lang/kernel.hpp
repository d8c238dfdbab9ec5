#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "kiln/lang/threads.hpp"
#include "kiln/runtime/span.hpp"

namespace kiln {

struct KernelOptions {
  /// Without the checks, an index that is out of range is undefined behaviour. `KILN_CHECK=1` keeps
  /// them.
  bool bounds_checks = true;
  /// Fuses products into sums, and approximates division, roots, exponentials, logarithms and
  /// trigonometry in f32, so that results vary between devices.
  bool fast_math = false;
  /// Consecutive blocks that form a cluster, on Hopper.
  int cluster_blocks = 1;
};

/// The blocks of a launch: one to three sizes, or a span of as many that the device reads when the
/// launch starts.
struct Grid {
  template <Integer... Size>
    requires(sizeof...(Size) >= 1 && sizeof...(Size) <= 3)
  Grid(Size... given) : sizes(given...) {}
  Grid(Dim3 given) : sizes(given) {}
  Grid(Span<const int> on_device) : is_indirect(true), region(on_device.region()) {}
  Grid(Span<int> on_device) : Grid(Span<const int>(on_device)) {}

  Dim3 sizes = 1;
  bool is_indirect = false;
  runtime::Region region;
};

/// The fewest blocks that have `threads`.
Dim3 blocks_for(Dim3 threads, Dim3 block);

/// The argument for a `TensorView`. Strides count elements, and may be zero or negative.
template <class T>
struct Strided {
  /// Row-major.
  Strided(Span<T> elements, const Shape& sizes) : span(elements), shape(sizes) {
    std::int64_t stride = 1;
    for (int axis = shape.rank() - 1; axis >= 0; --axis)
      strides[axis] = std::exchange(stride, stride * shape[axis]);
  }
  /// `first` is the position in the span of the element whose indices are all zero.
  Strided(Span<T> elements, const Shape& sizes, const Shape& steps, std::int64_t first = 0)
      : span(elements), shape(sizes), strides(steps), offset(first) {}
  operator Strided<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {span, shape, strides, offset};
  }

  Span<T> span;
  Shape shape;
  Shape strides = shape;
  std::int64_t offset = 0;
};

namespace lang {

/// What a launch gives for one parameter. It points into the caller's objects.
struct Argument {
  enum class Kind : std::uint8_t { constant, value, view, strided };

  Kind kind;
  Form form;
  const void* object = nullptr;
  bool writes = false;
  runtime::Region region;
  const Shape* shape = nullptr;
  const Shape* strides = nullptr;
  std::int64_t offset = 0;
};

Values value_parameter(int position);
Window view_parameter(int position, Values* sizes = nullptr, Values* strides = nullptr);

/// A plain C++ number or enum is a compile-time value.
template <class P>
struct Parameter {
  static_assert((std::is_arithmetic_v<P> || std::is_enum_v<P>)&&sizeof(P) <= 8,
                "a kernel's parameter is a Val, a View, a TensorView, or a C++ number or enum");
  using Host = P;
  static Argument describe(const P& value) {
    return {Argument::Kind::constant, {DType::u8, sizeof(P), 1}, &value, false, {}};
  }
  static P declare(int /*position*/, const Argument& given) {
    return *static_cast<const P*>(given.object);
  }
};

template <class T>
struct Parameter<Val<T>> {
  using Host = T;
  static Argument describe(const T& value) {
    return {Argument::Kind::value, form_of<T>, &value, false, {}};
  }
  static Val<T> declare(int position, const Argument& /*given*/) {
    return Val<T>::of_parts(value_parameter(position));
  }
};

template <class T>
struct Parameter<View<T>> {
  /// A span, or a container that has one.
  struct Host {
    template <class X>
      requires std::is_convertible_v<X, Span<T>>
    Host(const X& given) : span(given) {}
    template <class Container>
      requires std::is_convertible_v<decltype(std::declval<Container&>().span()), Span<T>>
    // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): a Host has no span()
    Host(Container&& container) : span(container.span()) {}

    Span<T> span;
  };
  static Argument describe(const Host& given) {
    return {Argument::Kind::view, form_of<std::remove_const_t<T>>, nullptr, !std::is_const_v<T>,
            given.span.region()};
  }
  static View<T> declare(int position, const Argument& /*given*/) {
    return View<T>(view_parameter(position));
  }
};

template <class T>
struct Parameter<TensorView<T>> {
  using Host = Strided<T>;
  static Argument describe(const Host& given) {
    return {Argument::Kind::strided,
            form_of<std::remove_const_t<T>>,
            nullptr,
            !std::is_const_v<T>,
            given.span.region(),
            &given.shape,
            &given.strides,
            given.offset};
  }
  static TensorView<T> declare(int position, const Argument& /*given*/) {
    Values sizes;
    Values strides;
    const Window window = view_parameter(position, &sizes, &strides);
    return {window, std::move(sizes), std::move(strides)};
  }
};

class Definition;
using Body = std::function<void(std::span<const Argument>)>;
std::shared_ptr<Definition> define(std::string name, const KernelOptions& options, Body body,
                                   Location where);
/// Without a stream: the current one of the first span's device.
void launch(Definition& kernel, const Stream* stream, const Grid& grid, const Dim3& block,
            std::span<const Argument> arguments);

}  // namespace lang

template <class Signature>
class Kernel;

/// A C++ function over traced types that runs on any device. The function itself runs once for each
/// device, block size and set of compile-time values, to record what each thread does; whatever it
/// captures is compiled in then. Keep a kernel, as a global if you like: copies share what it
/// compiled.
template <class... Parameters>
class Kernel<std::function<void(Parameters...)>> {
  template <class P>
  using Traits = lang::Parameter<std::remove_cvref_t<P>>;

 public:
  template <class Function>
  Kernel(std::string name, Function function, const KernelOptions& options = {},
         lang::Location where = lang::Location::current())
      : definition_(lang::define(
            std::move(name), options,
            [function = std::move(function)](std::span<const lang::Argument> given) {
              trace(function, given, std::index_sequence_for<Parameters...>());
            },
            where)) {}

  /// Queues it on the current stream of its spans' device.
  void launch(const Grid& grid, const Dim3& block,
              const typename Traits<Parameters>::Host&... arguments) const {
    lang::launch(*definition_, nullptr, grid, block, describe(arguments...));
  }
  void launch_on(const Stream& stream, const Grid& grid, const Dim3& block,
                 const typename Traits<Parameters>::Host&... arguments) const {
    lang::launch(*definition_, &stream, grid, block, describe(arguments...));
  }

  lang::Definition& definition() const { return *definition_; }

 private:
  static std::array<lang::Argument, sizeof...(Parameters)> describe(
      const typename Traits<Parameters>::Host&... arguments) {
    return {Traits<Parameters>::describe(arguments)...};
  }

  template <class Function, std::size_t... position>
  static void trace(const Function& function,
                    [[maybe_unused]] std::span<const lang::Argument> given,
                    std::index_sequence<position...> /*positions*/) {
    // Braces, so that they are declared in order.
    std::apply(function, std::tuple<std::remove_cvref_t<Parameters>...>{
                             Traits<Parameters>::declare(position, given[position])...});
  }

  std::shared_ptr<lang::Definition> definition_;
};

template <class Function>
Kernel(std::string, Function, const KernelOptions& = {})
    -> Kernel<decltype(std::function(std::declval<Function>()))>;

/// The fastest of `count` ways to do one job. `run(i)` launches the kernels of way `i`, and nothing
/// else. Each way is timed on its real arguments, whose memory is then put back, and one that a
/// device refuses is passed over. The answer is kept in the disk cache for this device, these
/// kernels' code, and grids and spans of about these sizes.
int autotune(int count, const std::function<void(int)>& run);

}  // namespace kiln
