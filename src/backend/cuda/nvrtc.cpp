#include "backend/cuda/nvrtc.hpp"

#include <nvrtc.h>

#include <array>
#include <memory>

#include "core/fail.hpp"
#include "core/shared_library.hpp"

namespace kiln::cuda {
namespace {

struct NvrtcApi {
  SharedLibrary library{
      {"libnvrtc.so.13", "libnvrtc.so.12"},
      "install NVRTC from the CUDA toolkit, 12.3 or later, or add its folder to LD_LIBRARY_PATH"};
  KILN_IMPORT(nvrtcVersion);
  KILN_IMPORT(nvrtcGetErrorString);
  KILN_IMPORT(nvrtcCreateProgram);
  KILN_IMPORT(nvrtcDestroyProgram);
  KILN_IMPORT(nvrtcCompileProgram);
  KILN_IMPORT(nvrtcGetProgramLogSize);
  KILN_IMPORT(nvrtcGetProgramLog);
  KILN_IMPORT(nvrtcGetCUBINSize);
  KILN_IMPORT(nvrtcGetCUBIN);
  KILN_IMPORT(nvrtcGetPTXSize);
  KILN_IMPORT(nvrtcGetPTX);
};

const NvrtcApi& api() {
  static const auto* const instance = new NvrtcApi;
  return *instance;
}

// Contraction would make an operation's bits depend on what it is fused with.
constexpr const char* no_contraction = "--fmad=false";

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS)
    fail<DeviceError>("NVRTC failed: {}", api().nvrtcGetErrorString(result));
}

std::string compile(const std::string& source, int compute_capability,
                    decltype(&nvrtcGetPTXSize) get_size, decltype(&nvrtcGetPTX) get_output) {
  const NvrtcApi& nvrtc = api();
  nvrtcProgram program = nullptr;
  check(nvrtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
      &program, nvrtc.nvrtcDestroyProgram);

  // Hopper's own instructions need the "a" target.
  const std::string architecture = fmt::format("--gpu-architecture=sm_{}{}", compute_capability,
                                               compute_capability == 90 ? "a" : "");
  const std::array options{architecture.c_str(), no_contraction};
  std::size_t size = 0;
  if (nvrtc.nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    check(nvrtc.nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check(nvrtc.nvrtcGetProgramLog(program, log.data()));
    fail<DeviceError>("{} could not compile a kernel for sm_{}:\n{}", nvrtc_version(),
                      compute_capability, log.c_str());
  }
  check(get_size(program, &size));
  std::string output(size, '\0');
  check(get_output(program, output.data()));
  return output;
}

}  // namespace

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  check(api().nvrtcVersion(&major, &minor));
  return fmt::format("NVRTC {}.{}", major, minor);
}

std::string nvrtc_identity(int compute_capability) {
  return fmt::format("{} sm_{} {}", nvrtc_version(), compute_capability, no_contraction);
}

std::string compile_to_cubin(const std::string& source, int compute_capability) {
  return compile(source, compute_capability, api().nvrtcGetCUBINSize, api().nvrtcGetCUBIN);
}

std::string compile_to_ptx(const std::string& source, int compute_capability) {
  std::string ptx = compile(source, compute_capability, api().nvrtcGetPTXSize, api().nvrtcGetPTX);
  if (ptx.ends_with('\0')) ptx.pop_back();
  return ptx;
}

}  // namespace kiln::cuda
