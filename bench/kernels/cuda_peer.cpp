#include <nvrtc.h>

#include <kiln/runtime/interop.hpp>

#include "backend/cuda/driver_api.hpp"
#include "backend/cuda/nvrtc.hpp"
#include "core/fail.hpp"
#include "kernels/contender.hpp"

namespace bench::kernels {
namespace {

constexpr const char* prelude = R"(
#define KERNEL extern "C" __global__
#define IN(T) const T* __restrict__
#define OUT(T) T* __restrict__
#define SHARED __shared__
#define BARRIER __syncthreads()
#define THREAD_X ((int)threadIdx.x)
#define THREAD_Y ((int)threadIdx.y)
#define BLOCK_X ((int)blockIdx.x)
#define BLOCK_Y ((int)blockIdx.y)
#define GLOBAL_X ((int)(blockIdx.x * BLOCK_WIDTH + threadIdx.x))
#define GLOBAL_Y ((int)(blockIdx.y * BLOCK_HEIGHT + threadIdx.y))
#define GRID_X ((int)gridDim.x)
#define ATOMIC_ADD atomicAdd
#define FLOAT4 make_float4
#define RSQRT rsqrtf
#define TANH tanhf
)";

// Not the library's compiler, which turns contraction off.
struct Compiler {
  kiln::SharedLibrary library{{"libnvrtc.so.13", "libnvrtc.so.12"},
                              "install NVRTC from the CUDA toolkit, or pass --no-peer"};
  KILN_IMPORT(nvrtcGetErrorString);
  KILN_IMPORT(nvrtcCreateProgram);
  KILN_IMPORT(nvrtcDestroyProgram);
  KILN_IMPORT(nvrtcCompileProgram);
  KILN_IMPORT(nvrtcGetProgramLogSize);
  KILN_IMPORT(nvrtcGetProgramLog);
  KILN_IMPORT(nvrtcGetCUBINSize);
  KILN_IMPORT(nvrtcGetCUBIN);

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS)
      kiln::fail<kiln::DeviceError>("NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  std::string cubin(const std::string& source, int compute_capability) const {
    nvrtcProgram program = nullptr;
    check(nvrtcCreateProgram(&program, source.c_str(), "peer.cu", 0, nullptr, nullptr));
    const std::unique_ptr<nvrtcProgram, decltype(&::nvrtcDestroyProgram)> owner(
        &program, nvrtcDestroyProgram);
    const auto fetch = [&](auto get_size, auto get_bytes) {
      std::size_t size = 0;
      check(get_size(program, &size));
      std::string bytes(size, '\0');
      check(get_bytes(program, bytes.data()));
      return bytes;
    };

    const std::string architecture = fmt::format("--gpu-architecture=sm_{}", compute_capability);
    const char* option = architecture.c_str();
    if (nvrtcCompileProgram(program, 1, &option) != NVRTC_SUCCESS) {
      kiln::fail<kiln::DeviceError>("NVRTC could not compile the peer:\n{}",
                                    fetch(nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
    }
    return fetch(nvrtcGetCUBINSize, nvrtcGetCUBIN);
  }
};

class CudaPeer final : public Peer {
 public:
  // The context stays current, as in a CUDA program, so that a launch is the driver's call alone.
  CudaPeer() {
    driver_.check(driver_.cuCtxPushCurrent(kiln::cuda_context(kiln::default_device())),
                  "making the context current");
  }
  CudaPeer(const CudaPeer&) = delete;
  CudaPeer& operator=(const CudaPeer&) = delete;
  ~CudaPeer() override { driver_.cuCtxPopCurrent(nullptr); }

  std::string description() const override {
    return fmt::format("CUDA C++ by {} for sm_{}", kiln::cuda::nvrtc_version(),
                       compute_capability());
  }

  Contender prepare(const Problem& problem, Buffers& buffers) const override {
    // Kiln compiles for a block size too.
    const std::string source =
        fmt::format("#define BLOCK_WIDTH {}\n#define BLOCK_HEIGHT {}\n{}", problem.block.x,
                    problem.block.y, with_prelude(prelude, problem));
    const std::string cubin = compiler_.cubin(source, compute_capability());
    // The few modules stay loaded until exit.
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    driver_.check(driver_.cuModuleLoadData(&module, cubin.data()), "loading the peer");
    driver_.check(driver_.cuModuleGetFunction(&function, module, "peer"), "finding the peer");

    // The driver takes the address of each argument, and so of each device pointer.
    const auto pointers = std::make_shared<std::vector<void*>>(buffers.size());
    std::vector<void*> addresses;
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const Argument& argument = problem.arguments[i];
      if (argument.is_array) {
        (*pointers)[i] = kiln::device_pointer(buffers[i].span());
        addresses.push_back(&(*pointers)[i]);
      } else {
        addresses.push_back(const_cast<std::byte*>(argument.bytes.data()));
      }
    }

    const auto call = [this, function, pointers, addresses, grid = problem.grid(),
                       block = problem.block]() mutable {
      driver_.check(launch_(function, grid.x, grid.y, 1, block.x, block.y, 1, 0, stream_,
                            addresses.data(), nullptr),
                    "launching the peer");
    };
    Contender contender = on_kiln_stream(call, problem, buffers);
    contender.wait = [this] {
      driver_.check(driver_.cuStreamSynchronize(stream_), "waiting for the peer");
    };
    return contender;
  }

 private:
  int compute_capability() const {
    CUdevice device = 0;
    driver_.check(driver_.cuCtxGetDevice(&device), "finding the device");
    const auto ask = [&](CUdevice_attribute attribute) {
      int value = 0;
      driver_.check(driver_.cuDeviceGetAttribute(&value, attribute, device), "a query");
      return value;
    };
    return 10 * ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
           ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  }

  Compiler compiler_;
  kiln::cuda::DriverApi driver_;
  decltype(&cuLaunchKernel) launch_ =
      driver_.library.find<decltype(cuLaunchKernel)>("cuLaunchKernel");
  CUstream stream_ = kiln::cuda_stream(kiln::current_stream());
};

}  // namespace

std::unique_ptr<Peer> cuda_peer() { return std::make_unique<CudaPeer>(); }

}  // namespace bench::kernels
