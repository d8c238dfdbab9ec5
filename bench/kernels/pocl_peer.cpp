#include <array>

#include "backend/opencl/opencl_api.hpp"
#include "kernels/contender.hpp"

namespace bench::kernels {
namespace {

using kiln::opencl::api;
using kiln::opencl::check;
using kiln::opencl::Owned;

constexpr const char* prelude = R"(
#define KERNEL __kernel
#define IN(T) __global const T* restrict
#define OUT(T) __global T* restrict
#define SHARED __local
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD_X ((int)get_local_id(0))
#define THREAD_Y ((int)get_local_id(1))
#define BLOCK_X ((int)get_group_id(0))
#define BLOCK_Y ((int)get_group_id(1))
#define GLOBAL_X ((int)get_global_id(0))
#define GLOBAL_Y ((int)get_global_id(1))
#define GRID_X ((int)get_num_groups(0))
#define ATOMIC_ADD atomic_add
#define FLOAT4 (float4)
#define RSQRT rsqrt
#define TANH tanh
)";

/// What the library itself does not import.
struct ExtraApi {
  const kiln::SharedLibrary& library = api().library;
  KILN_IMPORT(clGetPlatformInfo);
  KILN_IMPORT(clReleaseContext);
  KILN_IMPORT(clReleaseKernel);
};

template <class Query, class... Subject>
std::string ask_text(Query query, Subject... subject) {
  std::size_t size = 0;
  check(query(subject..., 0, nullptr, &size), "a query");
  std::string text(size, '\0');
  check(query(subject..., size, text.data(), nullptr), "a query");
  return text.substr(0, text.find('\0'));
}

/// Calls one of the functions that give a handle, and their status through a last parameter.
template <class Handle, class Function, class... Arguments>
Owned<Handle> create(cl_int (*release)(Handle), Function function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<Handle> handle(function(arguments..., &status), release);
  check(status, "creating an object of the peer's");
  return handle;
}

class PoclPeer final : public Peer {
 public:
  std::string description() const override {
    return fmt::format(
        "OpenCL C on {}; {} threads",
        ask_text(extra_.clGetPlatformInfo, platform_, CL_PLATFORM_VERSION),
        kiln::opencl::ask<cl_uint>(api().clGetDeviceInfo, device_, CL_DEVICE_MAX_COMPUTE_UNITS));
  }

  Contender prepare(const Problem& problem, Buffers& /*buffers*/) const override {
    const std::shared_ptr kernel = compile(with_prelude(prelude, problem));
    const auto memory = std::make_shared<std::vector<Owned<cl_mem>>>();
    for (cl_uint position = 0; const Argument& argument : problem.arguments) {
      const void* value = argument.bytes.data();
      std::size_t size = argument.bytes.size();
      cl_mem array = nullptr;
      if (argument.is_array) {
        memory->push_back(create(api().clReleaseMemObject, api().clCreateBuffer, context_.get(),
                                 CL_MEM_COPY_HOST_PTR, size, const_cast<void*>(value)));
        array = memory->back().get();
        value = &array;
        size = sizeof(cl_mem);
      }
      check(api().clSetKernelArg(kernel.get(), position++, size, value), "setting an argument");
    }

    const auto sizes = [](std::int64_t x, std::int64_t y) {
      return std::array{static_cast<std::size_t>(x), static_cast<std::size_t>(y)};
    };
    const kiln::Dim3 grid = problem.grid();
    const auto local = sizes(problem.block.x, problem.block.y);
    const auto global = sizes(grid.x * problem.block.x, grid.y * problem.block.y);
    cl_command_queue queue = queue_.get();
    const auto call = [=] {
      check(api().clEnqueueNDRangeKernel(queue, kernel.get(), local[1] == 1 ? 1 : 2, nullptr,
                                         global.data(), local.data(), 0, nullptr, nullptr),
            "launching the peer");
    };
    const auto fresh_output = [=, first = problem.arguments.back().bytes] {
      Bytes output(first.size());
      check(api().clEnqueueWriteBuffer(queue, memory->back().get(), CL_TRUE, 0, first.size(),
                                       first.data(), 0, nullptr, nullptr),
            "resetting the peer's output");
      call();
      check(api().clEnqueueReadBuffer(queue, memory->back().get(), CL_TRUE, 0, output.size(),
                                      output.data(), 0, nullptr, nullptr),
            "reading the peer's output");
      return output;
    };
    return {call, [=] { check(api().clFinish(queue), "waiting for the peer"); }, fresh_output};
  }

 private:
  cl_platform_id find_platform() const {
    // A loader without platforms gives an error, and leaves the count at zero.
    cl_uint count = 0;
    api().clGetPlatformIDs(0, nullptr, &count);
    std::vector<cl_platform_id> platforms(count);
    if (count > 0) check(api().clGetPlatformIDs(count, platforms.data(), nullptr), "a query");
    for (cl_platform_id platform : platforms) {
      const std::string name = ask_text(extra_.clGetPlatformInfo, platform, CL_PLATFORM_NAME);
      if (name.find("Portable Computing Language") != std::string::npos) return platform;
    }
    kiln::fail<kiln::DeviceError>(
        "no OpenCL platform is PoCL; install it, set OCL_ICD_VENDORS, or pass --no-peer");
  }

  cl_device_id find_device() const {
    cl_device_id device = nullptr;
    check(api().clGetDeviceIDs(platform_, CL_DEVICE_TYPE_CPU, 1, &device, nullptr),
          "finding PoCL's CPU device");
    return device;
  }

  Owned<cl_kernel> compile(const std::string& source) const {
    const char* text = source.c_str();
    const Owned<cl_program> program = create(
        api().clReleaseProgram, api().clCreateProgramWithSource, context_.get(), 1, &text, nullptr);
    if (api().clBuildProgram(program.get(), 1, &device_, "", nullptr, nullptr) != CL_SUCCESS) {
      kiln::fail<kiln::DeviceError>(
          "PoCL could not compile the peer:\n{}",
          ask_text(api().clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG));
    }
    return create(extra_.clReleaseKernel, api().clCreateKernel, program.get(), "peer");
  }

  ExtraApi extra_;
  cl_platform_id platform_ = find_platform();
  cl_device_id device_ = find_device();
  Owned<cl_context> context_ = create(extra_.clReleaseContext, api().clCreateContext, nullptr, 1,
                                      &device_, nullptr, nullptr);
  Owned<cl_command_queue> queue_ =
      create(api().clReleaseCommandQueue, api().clCreateCommandQueue, context_.get(), device_, 0);
};

}  // namespace

std::unique_ptr<Peer> pocl_peer() { return std::make_unique<PoclPeer>(); }

}  // namespace bench::kernels
