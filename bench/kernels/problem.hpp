#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <kiln/lang.hpp>
#include <kiln/runtime.hpp>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace bench::kernels {

// The peers' sources know these as BLOCK and TILE.
inline constexpr int block_threads = 256;
inline constexpr int tile_side = 16;

using Bytes = std::vector<std::byte>;
using Call = std::function<void()>;

/// Host elements that an argument and its reference share.
template <class T>
class Array {
 public:
  explicit Array(std::vector<T> values)
      : values_(std::make_shared<const std::vector<T>>(std::move(values))) {}

  double operator[](int index) const { return (*values_)[static_cast<std::size_t>(index)]; }
  const std::shared_ptr<const std::vector<T>>& values() const { return values_; }

 private:
  std::shared_ptr<const std::vector<T>> values_;
};

/// A number or the first contents of an array, without its type, as the peers' APIs take them.
struct Argument {
  template <class T>
  Argument(const Array<T>& array)
      : owner(array.values()), bytes(std::as_bytes(std::span(*array.values()))) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Argument(T number) : Argument(Array(std::vector{number})) {
    is_array = false;
  }

  std::shared_ptr<const void> owner;
  std::span<const std::byte> bytes;
  bool is_array = true;
};

/// One for each argument; a number's is unused.
using Buffers = std::vector<kiln::Buffer<std::byte>>;

/// What the output holds after one call.
struct Expected {
  std::function<double(int)> at;
  bool is_integer = false;
  /// Times one more than the magnitude of the value.
  double tolerance = 0;
  /// The share of the samples that may differ by more.
  double outliers = 0;
  std::size_t samples = 4096;
};

struct Problem;
using Binder = std::function<Call(const Problem&, Buffers&, const kiln::KernelOptions&)>;

/// One kernel in Kiln's language and in the peers', with its inputs.
struct Problem {
  std::string size;
  Binder bind;
  /// Defines the kernel `peer`, with the macros of each peer's prelude.
  std::string peer_source;
  kiln::Dim3 threads = 1;
  kiln::Dim3 block = block_threads;
  /// The last is the output.
  std::vector<Argument> arguments;
  Expected expected;

  kiln::Dim3 grid() const { return kiln::blocks_for(threads, block); }
};

/// Chooses between a size for two CPU cores and one for an H100, and scales its work.
struct Sizing {
  // The work grows as the size to the power of `exponent`.
  int count(int on_cpu, int on_gpu, int exponent = 1) const;
  /// Of a square array.
  int side(int on_cpu, int on_gpu, int exponent = 2) const;

  bool is_gpu = false;
  double scale = 1;
};

Problem saxpy(const Sizing& sizing);
Problem gelu(const Sizing& sizing);
Problem stencil(const Sizing& sizing);
Problem mandelbrot(const Sizing& sizing);
Problem reduction(const Sizing& sizing);
Problem scan(const Sizing& sizing);
Problem histogram(const Sizing& sizing);
Problem transpose(const Sizing& sizing);
Problem matmul(const Sizing& sizing);
Problem nbody(const Sizing& sizing);
/// So little work that a call's time is that of its launch.
Problem tiny();

Array<float> random_floats(int count, std::uint64_t seed);
/// An output in which `mismatch` finds every element that was not written.
Array<int> unwritten(int count);
/// What is wrong with `output`, or nothing.
std::string mismatch(const Expected& expected, const Bytes& output);

namespace detail {

template <class T>
T host_argument(std::type_identity<kiln::Val<T>> /*parameter*/, const Argument& given,
                kiln::Buffer<std::byte>& /*buffer*/) {
  T number{};
  std::memcpy(&number, given.bytes.data(), sizeof number);
  return number;
}

template <class T>
kiln::Span<T> host_argument(std::type_identity<kiln::View<T>> /*parameter*/,
                            const Argument& /*given*/, kiln::Buffer<std::byte>& buffer) {
  return kiln::Span<T>(buffer.span().region());
}

template <class... Parameters, std::size_t... position>
auto host_arguments(const Problem& problem, Buffers& buffers,
                    std::index_sequence<position...> /*positions*/) {
  return std::tuple(host_argument(std::type_identity<Parameters>(), problem.arguments.at(position),
                                  buffers.at(position))...);
}

}  // namespace detail

/// Arguments get their types back once, so that each call is a plain `launch`.
template <class... Parameters>
Binder binder(const char* name, void (*body)(const Parameters&...)) {
  return [=](const Problem& problem, Buffers& buffers, const kiln::KernelOptions& options) -> Call {
    const kiln::Kernel kernel(name, body, options);
    const auto arguments = detail::host_arguments<Parameters...>(
        problem, buffers, std::index_sequence_for<Parameters...>());
    return [kernel, arguments, grid = problem.grid(), block = problem.block] {
      std::apply([&](const auto&... given) { kernel.launch(grid, block, given...); }, arguments);
    };
  };
}

}  // namespace bench::kernels
