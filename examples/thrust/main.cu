// Kiln and Thrust take turns on the same memory and the same stream, without copies.
#include <thrust/execution_policy.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <exception>
#include <iostream>
#include <kiln/kiln.hpp>
#include <vector>

int main() try {
  const kiln::Stream stream(kiln::Device("cuda:0"));
  const kiln::StreamScope scope(stream);
  const auto on_stream = thrust::cuda::par_nosync.on(kiln::cuda_stream(stream));

  // Thrust sorts a container of Kiln's.
  kiln::Vector<int> values(std::vector{5, 3, 1, 4});
  values.push_back(2);
  int* const first = kiln::device_pointer(values.span());
  thrust::sort(on_stream, first, first + values.size());

  // Kiln reads it as a tensor.
  const kiln::Tensor sorted = kiln::as_tensor(values.span(), {values.size()});
  const kiln::Tensor squares = sorted * sorted;

  // Thrust scans the result into a buffer.
  const kiln::Buffer<const int> elements = kiln::as_buffer<int>(squares);
  kiln::Buffer<int> sums(elements.size(), kiln::uninitialized);
  const int* const input = kiln::device_pointer(elements.span());
  thrust::inclusive_scan(on_stream, input, input + elements.size(),
                         kiln::device_pointer(sums.span()));

  std::cout << "sorted by Thrust:  " << sorted << '\n'
            << "squared by Kiln:   " << squares << '\n'
            << "scanned by Thrust: " << kiln::as_tensor(sums.span(), {sums.size()}) << '\n';
  const bool is_right = sums.to_vector() == std::vector{1, 5, 14, 30, 55};
  std::cout << (is_right ? "correct\n" : "WRONG\n");
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
