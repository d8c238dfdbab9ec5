// The peer for matmul-f32 on OpenCL: CLBlast's SGEMM.
// Usage: clblast-peer DEVICE_NAME SEED CASE...

#include <clblast.h>

#include <array>
#include <iostream>
#include <type_traits>

#include "common/measurement.hpp"
#include "common/product_check.hpp"

namespace bench {
namespace {

template <class Status>
void require_success(Status status, const char* call) {
  const int code = static_cast<int>(status);
  if (code != CL_SUCCESS) throw std::runtime_error(call + (" gave " + std::to_string(code)));
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cl_int (*)(Handle)>;

/// Calls an OpenCL function whose last parameter receives its status.
template <class Handle, class Create, class... Arguments>
Owned<Handle> create(const char* call, cl_int (*release)(Handle), Create function,
                     Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<Handle> handle(function(arguments..., &status), release);
  require_success(status, call);
  return handle;
}

/// Calls an OpenCL function that fills a list. One that fails has nothing to list.
template <class Handle, class List, class... Arguments>
std::vector<Handle> list(List function, Arguments... arguments) {
  cl_uint count = 0;
  if (function(arguments..., 0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Handle> handles(count);
  function(arguments..., count, handles.data(), nullptr);
  return handles;
}

cl_device_id find_device(const std::string& name) {
  for (cl_platform_id platform : list<cl_platform_id>(clGetPlatformIDs)) {
    for (cl_device_id device : list<cl_device_id>(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL)) {
      std::array<char, 1024> text{};
      clGetDeviceInfo(device, CL_DEVICE_NAME, text.size() - 1, text.data(), nullptr);
      if (name == text.data()) return device;
    }
  }
  throw std::runtime_error("no OpenCL device is named " + name);
}

class Queue {
 public:
  explicit Queue(cl_device_id device)
      : context_(create("clCreateContext", clReleaseContext, clCreateContext, nullptr, 1, &device,
                        nullptr, nullptr)),
        queue_(create("clCreateCommandQueue", clReleaseCommandQueue, clCreateCommandQueue,
                      context_.get(), device, 0)) {}

  cl_command_queue get() const { return queue_.get(); }
  void wait() const { require_success(clFinish(get()), "clFinish"); }

  /// Starts as a copy of `values`, if given.
  Owned<cl_mem> buffer(std::size_t bytes, void* values = nullptr) const {
    const cl_mem_flags flags = CL_MEM_READ_WRITE | (values != nullptr ? CL_MEM_COPY_HOST_PTR : 0);
    return create("clCreateBuffer", clReleaseMemObject, clCreateBuffer, context_.get(), flags,
                  bytes, values);
  }

 private:
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
};

/// A matrix on the device, with a copy on the host.
struct Matrix {
  std::vector<float> host;
  Owned<cl_mem> buffer;

  Matrix(const Queue& queue, std::vector<float> values)
      : host(std::move(values)), buffer(queue.buffer(bytes(), host.data())) {}

  std::size_t bytes() const { return host.size() * sizeof(float); }

  void download(const Queue& queue) {
    require_success(clEnqueueReadBuffer(queue.get(), buffer.get(), CL_TRUE, 0, bytes(), host.data(),
                                        0, nullptr, nullptr),
                    "clEnqueueReadBuffer");
  }

  Gather gather() const {
    return [this](const std::vector<std::size_t>& positions) {
      reference::Values values(positions.size());
      std::ranges::transform(positions, values.begin(), [&](std::size_t i) { return host.at(i); });
      return values;
    };
  }
};

class SquareProduct final : public Workload {
 public:
  SquareProduct(const Queue& queue, std::size_t side, RandomData& random)
      : queue_(queue),
        side_(side),
        a_(queue, random.normal(side * side)),
        b_(queue, random.normal(side * side)),
        result_(queue, std::vector<float>(side * side)),
        scratch_(queue.buffer(scratch_bytes())),
        random_(random) {}

  void call() override {
    cl_command_queue queue = queue_.get();
    require_success(clblast::Gemm(layout, as_stored, as_stored, side_, side_, side_, 1.0F,
                                  a_.buffer.get(), 0, side_, b_.buffer.get(), 0, side_, 0.0F,
                                  result_.buffer.get(), 0, side_, &queue, nullptr, scratch_.get()),
                    "Gemm");
  }

  Checks check() override {
    result_.download(queue_);
    const ProductSample sample = sample_product(ProductShape::square(side_), a_.gather(),
                                                b_.gather(), result_.gather(), random_);
    return {{"result", error_in_norm(sample), f32_tolerance}};
  }

 private:
  static constexpr auto layout = clblast::Layout::kRowMajor;
  static constexpr auto as_stored = clblast::Transpose::kNo;

  /// Without scratch memory from its caller, CLBlast would allocate some in every call.
  std::size_t scratch_bytes() const {
    cl_command_queue queue = queue_.get();
    std::size_t bytes = 0;
    require_success(
        clblast::GemmTempBufferSize<float>(layout, as_stored, as_stored, side_, side_, side_, 0,
                                           side_, 0, side_, 0, side_, &queue, bytes),
        "GemmTempBufferSize");
    return std::max<std::size_t>(bytes, 1);
  }

  const Queue& queue_;
  std::size_t side_;
  Matrix a_, b_, result_;
  Owned<cl_mem> scratch_;
  RandomData random_;
};

void run(const std::string& device_name, std::uint64_t seed, std::span<char*> specs) {
  const Queue queue(find_device(device_name));
  const WorkloadType type{"matmul-f32", "SIDE", [&](const Sizes& sizes, RandomData& random) {
                            return std::make_unique<SquareProduct>(queue, sizes[0], random);
                          }};
  for (const char* spec : specs) {
    const Measurement result = measure({&type, 1}, spec, seed, [&] { queue.wait(); });
    std::cout << nlohmann::json(result) << std::endl;
  }
  // Its cached programs must go before the driver does.
  clblast::ClearCache();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  if (argc < 4) {
    std::cerr << "usage: " << argv[0] << " DEVICE_NAME SEED CASE...\n";
    return 2;
  }
  try {
    bench::run(argv[1], std::stoull(argv[2]), {argv + 3, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "clblast-peer: " << error.what() << '\n';
    return 1;
  }
}
