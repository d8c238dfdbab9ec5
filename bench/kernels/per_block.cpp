// Kernels whose blocks combine their elements. Loops run on the device, as the peers' do, so that
// unrolling is up to each compiler.

#include <algorithm>
#include <array>

#include "common/random_data.hpp"
#include "kernels/problem.hpp"

namespace bench::kernels {
namespace {

using namespace kiln;

void reduction_kernel(const Val<int>& n, const View<const float>& in, const View<float>& sums) {
  const View<float> partial = shared_array<float>(block_threads);
  const Val<int> t = thread_index().x;
  const Val<int> i = global_index().x;
  Var<float> value = 0.F;
  KILN_IF(i < n) { value = in[i]; }
  partial[t] = value;
  barrier();
  KILN_FOR(Var<int> step = block_threads / 2, step > 0, step >>= 1) {
    KILN_IF(t < step) { partial[t] += partial[t + step]; }
    barrier();
  }
  KILN_IF(t == 0) { sums[block_index().x] = partial[0]; }
}

constexpr const char* reduction_source = R"(
KERNEL void peer(int n, IN(float) in, OUT(float) sums) {
  SHARED float partial[BLOCK];
  const int t = THREAD_X;
  const int i = GLOBAL_X;
  partial[t] = i < n ? in[i] : 0.f;
  BARRIER;
  for (int step = BLOCK / 2; step > 0; step >>= 1) {
    if (t < step) partial[t] += partial[t + step];
    BARRIER;
  }
  if (t == 0) sums[BLOCK_X] = partial[0];
})";

void scan_kernel(const Val<int>& n, const View<const float>& in, const View<float>& out) {
  const View<float> partial = shared_array<float>(block_threads);
  const Val<int> t = thread_index().x;
  const Val<int> i = global_index().x;
  Var<float> value = 0.F;
  KILN_IF(i < n) { value = in[i]; }
  partial[t] = value;
  barrier();
  KILN_FOR(Var<int> step = 1, step < block_threads, step <<= 1) {
    Var<float> before = 0.F;
    KILN_IF(t >= step) { before = partial[t - step]; }
    barrier();
    partial[t] += before;
    barrier();
  }
  KILN_IF(i < n) { out[i] = partial[t]; }
}

constexpr const char* scan_source = R"(
KERNEL void peer(int n, IN(float) in, OUT(float) out) {
  SHARED float partial[BLOCK];
  const int t = THREAD_X;
  const int i = GLOBAL_X;
  partial[t] = i < n ? in[i] : 0.f;
  BARRIER;
  for (int step = 1; step < BLOCK; step <<= 1) {
    const float before = t >= step ? partial[t - step] : 0.f;
    BARRIER;
    partial[t] += before;
    BARRIER;
  }
  if (i < n) out[i] = partial[t];
})";

// Each thread clears and publishes one bin.
constexpr int bin_count = block_threads;

void histogram_kernel(const Val<int>& n, const View<const std::uint8_t>& in,
                      const View<unsigned>& counts) {
  const View<unsigned> bins = shared_array<unsigned>(bin_count);
  const Val<int> t = thread_index().x;
  bins[t] = 0U;
  barrier();
  for (const auto i : range(global_index().x, n, grid_size().x * block_threads))
    atomic_add(bins[cast<int>(in[i])], 1U);
  barrier();
  atomic_add(counts[t], bins[t]);
}

constexpr const char* histogram_source = R"(
KERNEL void peer(int n, IN(unsigned char) in, OUT(unsigned) counts) {
  SHARED unsigned bins[BLOCK];
  const int t = THREAD_X;
  bins[t] = 0u;
  BARRIER;
  for (int i = GLOBAL_X; i < n; i += GRID_X * BLOCK) ATOMIC_ADD(&bins[in[i]], 1u);
  BARRIER;
  ATOMIC_ADD(&counts[t], bins[t]);
})";

double sum_of(const Array<float>& values, int begin, int end) {
  double total = 0;
  for (int i = begin; i < end; ++i) total += values[i];
  return total;
}

}  // namespace

Problem reduction(const Sizing& sizing) {
  const int n = sizing.count(1 << 21, 1 << 26);
  const Array in = random_floats(n, 1);
  const auto at = [=](int block) {
    return sum_of(in, block * block_threads, std::min(n, (block + 1) * block_threads));
  };
  return {.size = std::to_string(n),
          .bind = binder("reduction", reduction_kernel),
          .peer_source = reduction_source,
          .threads = n,
          .arguments = {n, in, unwritten((n + block_threads - 1) / block_threads)},
          .expected = {.at = at, .tolerance = 1e-4}};
}

Problem scan(const Sizing& sizing) {
  const int n = sizing.count(1 << 20, 1 << 25);
  const Array in = random_floats(n, 1);
  const auto at = [=](int i) { return sum_of(in, i - i % block_threads, i + 1); };
  return {.size = std::to_string(n),
          .bind = binder("scan", scan_kernel),
          .peer_source = scan_source,
          .threads = n,
          .arguments = {n, in, unwritten(n)},
          .expected = {.at = at, .tolerance = 1e-4}};
}

Problem histogram(const Sizing& sizing) {
  // With one byte for each thread, shared memory would save no global atomics.
  constexpr int bytes_per_thread = 64;
  const int n = sizing.count(1 << 21, 1 << 28);
  RandomData random(1);
  std::vector<std::uint8_t> in(n);
  std::array<int, bin_count> counts{};
  for (std::uint8_t& byte : in) {
    byte = static_cast<std::uint8_t>(random.next());
    ++counts[byte];
  }
  return {.size = std::to_string(n),
          .bind = binder("histogram", histogram_kernel),
          .peer_source = histogram_source,
          .threads = (n + bytes_per_thread - 1) / bytes_per_thread,
          .arguments = {n, Array(std::move(in)), Array(std::vector<unsigned>(bin_count))},
          .expected = {.at = [=](int bin) { return counts[bin]; }, .is_integer = true}};
}

}  // namespace bench::kernels
