// Kernels that stage tiles in shared memory. Kiln's have `fma` where the peers' compilers contract.

#include <fmt/core.h>

#include <cmath>

#include "common/random_data.hpp"
#include "kernels/problem.hpp"

namespace bench::kernels {
namespace {

using namespace kiln;

void transpose_kernel(const Val<int>& width, const Val<int>& height, const View<const float>& in,
                      const View<float>& out) {
  // The padding spreads a column over the banks.
  constexpr int pitch = tile_side + 1;
  const View<float> tile = shared_array<float>(std::int64_t{tile_side} * pitch);
  const Val<int> tx = thread_index().x;
  const Val<int> ty = thread_index().y;
  const Val<int> x = global_index().x;
  const Val<int> y = global_index().y;
  KILN_IF(x < width && y < height) { tile[ty * pitch + tx] = in[y * width + x]; }
  barrier();
  const Val<int> column = block_index().y * tile_side + tx;
  const Val<int> row = block_index().x * tile_side + ty;
  KILN_IF(column < height && row < width) { out[row * height + column] = tile[tx * pitch + ty]; }
}

constexpr const char* transpose_source = R"(
KERNEL void peer(int width, int height, IN(float) in, OUT(float) out) {
  SHARED float tile[TILE][TILE + 1];
  const int tx = THREAD_X;
  const int ty = THREAD_Y;
  const int x = GLOBAL_X;
  const int y = GLOBAL_Y;
  if (x < width && y < height) tile[ty][tx] = in[y * width + x];
  BARRIER;
  const int column = BLOCK_Y * TILE + tx;
  const int row = BLOCK_X * TILE + ty;
  if (column < height && row < width) out[row * height + column] = tile[tx][ty];
})";

Val<float> element_or_zero(const View<const float>& matrix, const Val<int>& n, const Val<int>& row,
                           const Val<int>& column) {
  Var<float> value = 0.F;
  KILN_IF(row < n && column < n) { value = matrix[row * n + column]; }
  return value;
}

void matmul_kernel(const Val<int>& n, const View<const float>& a, const View<const float>& b,
                   const View<float>& c) {
  const View<float> a_tile = shared_array<float>(std::int64_t{tile_side} * tile_side);
  const View<float> b_tile = shared_array<float>(std::int64_t{tile_side} * tile_side);
  const Val<int> tx = thread_index().x;
  const Val<int> ty = thread_index().y;
  const Val<int> column = global_index().x;
  const Val<int> row = global_index().y;
  Var<float> total = 0.F;
  for (const auto first : range(0, n, tile_side)) {
    a_tile[ty * tile_side + tx] = element_or_zero(a, n, row, first + tx);
    b_tile[ty * tile_side + tx] = element_or_zero(b, n, first + ty, column);
    barrier();
    for (const auto k : range(tile_side))
      total = fma(a_tile[ty * tile_side + k], b_tile[k * tile_side + tx], total);
    barrier();
  }
  KILN_IF(row < n && column < n) { c[row * n + column] = total; }
}

constexpr const char* matmul_source = R"(
KERNEL void peer(int n, IN(float) a, IN(float) b, OUT(float) c) {
  SHARED float a_tile[TILE][TILE];
  SHARED float b_tile[TILE][TILE];
  const int tx = THREAD_X;
  const int ty = THREAD_Y;
  const int column = GLOBAL_X;
  const int row = GLOBAL_Y;
  float total = 0.f;
  for (int first = 0; first < n; first += TILE) {
    a_tile[ty][tx] = row < n && first + tx < n ? a[row * n + first + tx] : 0.f;
    b_tile[ty][tx] = first + ty < n && column < n ? b[(first + ty) * n + column] : 0.f;
    BARRIER;
    for (int k = 0; k < TILE; ++k) total += a_tile[ty][k] * b_tile[k][tx];
    BARRIER;
  }
  if (row < n && column < n) c[row * n + column] = total;
})";

constexpr float softening = 0.01F;

/// A body is its position and its mass. Those past the end have no mass.
Vec<float> body_or_zero(const View<const float>& bodies, const Val<int>& n, const Val<int>& i) {
  Var<Vec<float>> body = Vec<float>::filled(4, 0.F);
  KILN_IF(i < n) { body = bodies.load(4 * i, 4); }
  return body;
}

void nbody_kernel(const Val<int>& n, const View<const float>& bodies,
                  const View<float>& accelerations) {
  const View<float> tile = shared_array<float>(std::int64_t{4} * block_threads);
  const Val<int> t = thread_index().x;
  const Val<int> i = global_index().x;
  const Vec<float> own = body_or_zero(bodies, n, i);
  Var<float> ax = 0.F;
  Var<float> ay = 0.F;
  Var<float> az = 0.F;
  for (const auto first : range(0, n, block_threads)) {
    tile.store(4 * t, body_or_zero(bodies, n, first + t));
    barrier();
    for (const auto j : range(block_threads)) {
      const Vec<float> other = tile.load(4 * j, 4);
      const Val<float> dx = other[0] - own[0];
      const Val<float> dy = other[1] - own[1];
      const Val<float> dz = other[2] - own[2];
      const Val<float> inverse = rsqrt(fma(dz, dz, fma(dy, dy, fma(dx, dx, softening))));
      const Val<float> pull = other[3] * inverse * inverse * inverse;
      ax = fma(dx, pull, ax);
      ay = fma(dy, pull, ay);
      az = fma(dz, pull, az);
    }
    barrier();
  }
  KILN_IF(i < n) { accelerations.store(4 * i, Vec<float>{ax, ay, az, 0.F}); }
}

constexpr const char* nbody_source = R"(
KERNEL void peer(int n, IN(float4) bodies, OUT(float4) accelerations) {
  SHARED float4 tile[BLOCK];
  const int t = THREAD_X;
  const int i = GLOBAL_X;
  const float4 own = i < n ? bodies[i] : FLOAT4(0.f, 0.f, 0.f, 0.f);
  float ax = 0.f;
  float ay = 0.f;
  float az = 0.f;
  for (int first = 0; first < n; first += BLOCK) {
    tile[t] = first + t < n ? bodies[first + t] : FLOAT4(0.f, 0.f, 0.f, 0.f);
    BARRIER;
    for (int j = 0; j < BLOCK; ++j) {
      const float4 other = tile[j];
      const float dx = other.x - own.x;
      const float dy = other.y - own.y;
      const float dz = other.z - own.z;
      const float inverse = RSQRT(SOFTENING + dx * dx + dy * dy + dz * dz);
      const float pull = other.w * inverse * inverse * inverse;
      ax += dx * pull;
      ay += dy * pull;
      az += dz * pull;
    }
    BARRIER;
  }
  if (i < n) accelerations[i] = FLOAT4(ax, ay, az, 0.f);
})";

double acceleration(const Array<float>& bodies, int n, int body, int axis) {
  double total = 0;
  for (int other = 0; other < n; ++other) {
    const auto apart = [&](int along) {
      return bodies[4 * other + along] - bodies[4 * body + along];
    };
    double square = softening;
    for (int along = 0; along < 3; ++along) square += apart(along) * apart(along);
    total += apart(axis) * bodies[4 * other + 3] / (square * std::sqrt(square));
  }
  return total;
}

}  // namespace

Problem transpose(const Sizing& sizing) {
  const int n = sizing.side(2048, 8192);
  const Array in = random_floats(n * n, 1);
  return {.size = fmt::format("{0}x{0}", n),
          .bind = binder("transpose", transpose_kernel),
          .peer_source = transpose_source,
          .threads = {n, n},
          .block = {tile_side, tile_side},
          .arguments = {n, n, in, unwritten(n * n)},
          .expected = {.at = [=](int i) { return in[i % n * n + i / n]; }}};
}

Problem matmul(const Sizing& sizing) {
  const int n = sizing.side(384, 1536, 3);
  const Array a = random_floats(n * n, 1);
  const Array b = random_floats(n * n, 2);
  const auto at = [=](int i) {
    double total = 0;
    for (int k = 0; k < n; ++k) total += a[i / n * n + k] * b[k * n + i % n];
    return total;
  };
  return {.size = fmt::format("{0}x{0}x{0}", n),
          .bind = binder("matmul", matmul_kernel),
          .peer_source = matmul_source,
          .threads = {n, n},
          .block = {tile_side, tile_side},
          .arguments = {n, a, b, unwritten(n * n)},
          .expected = {.at = at, .tolerance = 1e-6 * n}};
}

Problem nbody(const Sizing& sizing) {
  const int n = sizing.count(3072, 49152, 2);
  std::vector<float> values = RandomData(1).normal(std::size_t{4} * n);
  // The masses add up to about one, and so the accelerations are of that order.
  for (std::size_t mass = 3; mass < values.size(); mass += 4)
    values[mass] = std::abs(values[mass]) / static_cast<float>(n);
  const Array bodies(std::move(values));
  const auto at = [=](int i) { return i % 4 == 3 ? 0 : acceleration(bodies, n, i / 4, i % 4); };
  return {.size = std::to_string(n),
          .bind = binder("nbody", nbody_kernel),
          .peer_source = fmt::format("#define SOFTENING {}f{}", softening, nbody_source),
          .threads = n,
          .arguments = {n, bodies, unwritten(4 * n)},
          .expected = {.at = at, .tolerance = 2e-5, .samples = 512}};
}

}  // namespace bench::kernels
