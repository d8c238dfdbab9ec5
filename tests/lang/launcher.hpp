#pragma once

#include <functional>
#include <vector>

#include "lang/statements.hpp"
#include "runtime/device_context.hpp"
#include "support/checks.hpp"

namespace kiln::test {

inline const ir::Target& device_target() { return default_device().context().target; }

/// Runs `body` on the default device with two arrays, and returns the second, which starts as
/// zeros.
template <class Out = int, class In = int>
std::vector<Out> launch(
    int blocks, int threads, const std::vector<In>& input, std::size_t output_size,
    const std::function<void(const lang::Array& in, const lang::Array& out)>& body) {
  runtime::DeviceContext& device = default_device().context();
  const ir::Kernel kernel = lang::trace("test", device.target, threads, [&] {
    const lang::Array in = lang::Array::parameter(dtype_of<In>);
    body(in, lang::Array::parameter(dtype_of<Out>));
  });
  const Buffer<In> in(input);
  const Buffer<Out> out(output_size);
  const std::vector arguments{in.span().region().block->address,
                              out.span().region().block->address};
  constexpr std::int64_t enough_for_all_cores = 1 << 30;
  device.stream.timeline().queue().launch(
      {device.kernels.get({&kernel, 1})[0], blocks, enough_for_all_cores, arguments});
  return out.to_vector();
}

/// `element(i)` for each `i` below `count`.
template <class Element>
auto table(int count, Element element) {
  std::vector<decltype(element(0))> values(count);
  for (int i = 0; i < count; ++i) values[i] = element(i);
  return values;
}

/// From 0 to 22, in no order.
inline int scrambled(int i) { return (i * 7 + i / 5) % 23; }

}  // namespace kiln::test
