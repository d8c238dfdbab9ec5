// A tensor goes from LibTorch to Kiln and another comes back, through DLPack and without copies.
// On CUDA, LibTorch works on the legacy default stream, which Kiln assumes when given no other.
#include <ATen/ATen.h>
#include <ATen/DLConvertor.h>

#include <exception>
#include <iostream>
#include <kiln/kiln.hpp>

namespace {

const void* address_of(const kiln::Tensor& x) {
  return kiln::device_pointer(kiln::as_buffer<float>(x).span(), kiln::current_stream(x.device()));
}

}  // namespace

int main() try {
  // LibTorch has no OpenCL back end.
  const std::string& id = kiln::default_device().id();
  const at::Device device(id.starts_with("cuda") ? id : "cpu");

  const at::Tensor torch_x = at::arange(6, at::device(device).dtype(at::kFloat)).reshape({2, 3});
  const kiln::Tensor x = kiln::from_dlpack(at::toDLPack(torch_x));

  const kiln::Tensor y = x * x + 1;
  const at::Tensor torch_y = at::fromDLPack(kiln::to_dlpack(y));

  const bool is_equal = at::equal(torch_y, torch_x * torch_x + 1);
  const bool is_shared = address_of(x) == torch_x.data_ptr() && address_of(y) == torch_y.data_ptr();
  std::cout << "from LibTorch, on " << x.device() << ":\n"
            << x << "\nx * x + 1, back in LibTorch:\n"
            << torch_y << '\n'
            << (is_equal ? "correct, " : "WRONG, ") << (is_shared ? "no copies\n" : "COPIED\n");
  return is_equal && is_shared ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
