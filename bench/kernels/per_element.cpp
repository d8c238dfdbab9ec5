// Kernels whose threads work alone. Kiln's have `fma` where the peers' compilers contract.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kernels/problem.hpp"

namespace bench::kernels {
namespace {

using namespace kiln;

void saxpy_kernel(const Val<int>& n, const Val<float>& a, const View<const float>& x,
                  const View<float>& y) {
  const Val<int> i = global_index().x;
  KILN_IF(i < n) { y[i] = fma(a, x[i], y[i]); }
}

constexpr const char* saxpy_source = R"(
KERNEL void peer(int n, float a, IN(float) x, OUT(float) y) {
  const int i = GLOBAL_X;
  if (i < n) y[i] = a * x[i] + y[i];
})";

void gelu_kernel(const Val<int>& n, const View<const float>& in, const View<float>& out) {
  const Val<int> i = global_index().x;
  KILN_IF(i < n) {
    const Val<float> x = in[i];
    out[i] = 0.5F * x * (1.F + tanh(0.7978845608F * fma(0.044715F * x * x, x, x)));
  }
}

constexpr const char* gelu_source = R"(
KERNEL void peer(int n, IN(float) in, OUT(float) out) {
  const int i = GLOBAL_X;
  if (i < n) {
    const float x = in[i];
    out[i] = 0.5f * x * (1.f + TANH(0.7978845608f * (0.044715f * x * x * x + x)));
  }
})";

void stencil_kernel(const Val<int>& width, const Val<int>& height, const View<const float>& in,
                    const View<float>& out) {
  const Val<int> x = global_index().x;
  const Val<int> y = global_index().y;
  KILN_IF(x < width && y < height) {
    const Val<float> left = in[y * width + max(x - 1, 0)];
    const Val<float> right = in[y * width + min(x + 1, width - 1)];
    const Val<float> up = in[max(y - 1, 0) * width + x];
    const Val<float> down = in[min(y + 1, height - 1) * width + x];
    out[y * width + x] = fma(0.6F, in[y * width + x], 0.1F * (left + right + up + down));
  }
}

constexpr const char* stencil_source = R"(
KERNEL void peer(int width, int height, IN(float) in, OUT(float) out) {
  const int x = GLOBAL_X;
  const int y = GLOBAL_Y;
  if (x < width && y < height) {
    const float left = in[y * width + max(x - 1, 0)];
    const float right = in[y * width + min(x + 1, width - 1)];
    const float up = in[max(y - 1, 0) * width + x];
    const float down = in[min(y + 1, height - 1) * width + x];
    out[y * width + x] = 0.6f * in[y * width + x] + 0.1f * (left + right + up + down);
  }
})";

constexpr int most_steps = 256;

// The squares are kept for their two uses, so that no compiler fuses them.
void mandelbrot_kernel(const Val<int>& side, const Val<float>& pitch, const View<int>& out) {
  const Val<int> column = global_index().x;
  const Val<int> row = global_index().y;
  KILN_IF(column < side && row < side) {
    const Val<float> real = fma(cast<float>(column), pitch, -2.F);
    const Val<float> imaginary = fma(cast<float>(row), pitch, -1.25F);
    Var<float> x = 0.F;
    Var<float> y = 0.F;
    Var<float> xx = 0.F;
    Var<float> yy = 0.F;
    Var<int> steps = 0;
    KILN_WHILE(steps < most_steps && xx + yy <= 4.F) {
      y = fma(2.F * x, y, imaginary);
      x = xx - yy + real;
      xx = x * x;
      yy = y * y;
      ++steps;
    }
    out[row * side + column] = steps;
  }
}

constexpr const char* mandelbrot_source = R"(
KERNEL void peer(int side, float pitch, OUT(int) out) {
  const int column = GLOBAL_X;
  const int row = GLOBAL_Y;
  if (column < side && row < side) {
    const float real = (float)column * pitch - 2.f;
    const float imaginary = (float)row * pitch - 1.25f;
    float x = 0.f;
    float y = 0.f;
    float xx = 0.f;
    float yy = 0.f;
    int steps = 0;
    while (steps < MOST_STEPS && xx + yy <= 4.f) {
      y = 2.f * x * y + imaginary;
      x = xx - yy + real;
      xx = x * x;
      yy = y * y;
      ++steps;
    }
    out[row * side + column] = steps;
  }
})";

int steps_to_escape(float real, float imaginary) {
  float x = 0;
  float y = 0;
  int steps = 0;
  for (; steps < most_steps && x * x + y * y <= 4; ++steps) {
    const float next_x = x * x - y * y + real;
    y = std::fma(2 * x, y, imaginary);
    x = next_x;
  }
  return steps;
}

void tiny_kernel(const Val<float>& a, const View<const float>& x, const View<float>& y) {
  const Val<int> i = global_index().x;
  y[i] = a * x[i];
}

constexpr const char* tiny_source = R"(
KERNEL void peer(float a, IN(float) x, OUT(float) y) {
  const int i = GLOBAL_X;
  y[i] = a * x[i];
})";

}  // namespace

Problem saxpy(const Sizing& sizing) {
  const int n = sizing.count(1 << 23, 1 << 26);
  const Array x = random_floats(n, 1);
  const Array y = random_floats(n, 2);
  return {.size = std::to_string(n),
          .bind = binder("saxpy", saxpy_kernel),
          .peer_source = saxpy_source,
          .threads = n,
          .arguments = {n, 1.5F, x, y},
          .expected = {.at = [=](int i) { return 1.5 * x[i] + y[i]; }, .tolerance = 1e-6}};
}

Problem gelu(const Sizing& sizing) {
  const int n = sizing.count(1 << 21, 1 << 26);
  const Array in = random_floats(n, 1);
  const auto at = [=](int i) {
    const double x = in[i];
    return 0.5 * x * (1 + std::tanh(0.7978845608 * (x + 0.044715 * x * x * x)));
  };
  return {.size = std::to_string(n),
          .bind = binder("gelu", gelu_kernel),
          .peer_source = gelu_source,
          .threads = n,
          .arguments = {n, in, unwritten(n)},
          .expected = {.at = at, .tolerance = 2e-6}};
}

Problem stencil(const Sizing& sizing) {
  const int n = sizing.side(2048, 8192);
  const Array in = random_floats(n * n, 1);
  const auto at = [=](int i) {
    const auto neighbour = [&](int down, int right) {
      return in[std::clamp(i / n + down, 0, n - 1) * n + std::clamp(i % n + right, 0, n - 1)];
    };
    return 0.6 * in[i] +
           0.1 * (neighbour(0, -1) + neighbour(0, 1) + neighbour(-1, 0) + neighbour(1, 0));
  };
  return {.size = fmt::format("{0}x{0}", n),
          .bind = binder("stencil", stencil_kernel),
          .peer_source = stencil_source,
          .threads = {n, n},
          .block = {tile_side, tile_side},
          .arguments = {n, n, in, unwritten(n * n)},
          .expected = {.at = at, .tolerance = 1e-6}};
}

Problem mandelbrot(const Sizing& sizing) {
  const int n = sizing.side(384, 4096);
  const float pitch = 2.5F / static_cast<float>(n);
  const auto at = [=](int i) {
    const int row = i / n;
    return steps_to_escape(std::fma(static_cast<float>(i % n), pitch, -2.F),
                           std::fma(static_cast<float>(row), pitch, -1.25F));
  };
  return {.size = fmt::format("{0}x{0}", n),
          .bind = binder("mandelbrot", mandelbrot_kernel),
          .peer_source = fmt::format("#define MOST_STEPS {}{}", most_steps, mandelbrot_source),
          .threads = {n, n},
          .block = {tile_side, tile_side},
          .arguments = {n, pitch, unwritten(n * n)},
          // A compiler may contract differently, which changes the count near the set's boundary.
          .expected = {.at = at, .is_integer = true, .outliers = 0.01}};
}

Problem tiny() {
  constexpr int n = 32;
  const Array x = random_floats(n, 1);
  return {.size = std::to_string(n),
          .bind = binder("tiny", tiny_kernel),
          .peer_source = tiny_source,
          .threads = n,
          .block = n,
          .arguments = {2.F, x, unwritten(n)},
          .expected = {.at = [=](int i) { return 2 * x[i]; }}};
}

}  // namespace bench::kernels
