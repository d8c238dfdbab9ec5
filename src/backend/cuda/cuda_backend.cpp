#include <array>

#include "backend/cuda/cublas.hpp"
#include "backend/cuda/nvrtc.hpp"
#include "backend/cuda/queue.hpp"
#include "core/fail.hpp"

namespace kiln::cuda {

void DriverApi::check(CUresult result, const char* action) const {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  cuGetErrorString(result, &reason);
  fail<DeviceError>("CUDA failed in {}: {} (error {})", action,
                    reason != nullptr ? reason : "unknown", static_cast<int>(result));
}

namespace {

using runtime::Address;

class CudaDriver final : public runtime::Driver {
 public:
  CudaDriver(const DriverApi& api, CUdevice device, const ir::Target& target)
      : target_(target), context_{api, nullptr, target.has_dependent_launch()} {
    api.check(api.cuDevicePrimaryCtxRetain(&context_.handle, device), "opening the device");
  }

  ir::Target target() const override { return target_; }

  Address allocate(std::size_t bytes) override {
    CUdeviceptr address = 0;
    const CUresult result = Current(context_)->cuMemAlloc(&address, bytes);
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return 0;
    context_.api.check(result, "allocating memory");
    return address;
  }

  void free(Address address) override {
    context_.api.check(Current(context_)->cuMemFree(address), "freeing memory");
  }
  std::shared_ptr<runtime::Queue> create_queue() override { return make_queue(context_); }
  std::string compiler_identity() const override {
    return nvrtc_identity(target_.compute_capability);
  }
  std::string compile(const std::string& source) override {
    return compile_to_cubin(source, target_.compute_capability);
  }

  std::unique_ptr<runtime::Module> load(const std::string& binary, const ir::Kernel& kernel,
                                        const codegen::Source& /*source*/) override {
    const Current cuda(context_);
    CUmodule image = nullptr;
    auto module = std::make_unique<CudaModule>();
    cuda->check(cuda->cuModuleLoadData(&image, binary.data()), "loading a kernel");
    cuda->check(cuda->cuModuleGetFunction(&module->function, image, codegen::entry_point),
                "finding a kernel");
    module->block_threads = kernel.block_threads;
    module->tensor_maps = kernel.tensor_maps;
    if (kernel.shared_bytes > codegen::most_static_shared_bytes) {
      module->dynamic_shared_bytes = kernel.shared_bytes;
      cuda->check(cuda->cuFuncSetAttribute(module->function,
                                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           kernel.shared_bytes),
                  "reserving shared memory");
    }
    return module;
  }

  const runtime::Module* blas() override {
    const std::lock_guard lock(opening_blas_);
    if (!blas_) blas_ = open_cublas(context_);
    return blas_.get();
  }

 private:
  ir::Target target_;
  Context context_;
  std::mutex opening_blas_;
  std::unique_ptr<LibraryModule> blas_;
};

class CudaBackend final : public runtime::Backend {
 public:
  CudaBackend() { api_.check(api_.cuInit(0), "starting the driver"); }

  std::vector<DeviceInfo> devices() const override {
    int count = 0;
    int version = 0;
    api_.check(api_.cuDeviceGetCount(&count), "counting devices");
    api_.check(api_.cuDriverGetVersion(&version), "reading its version");
    if (count == 0) fail<DeviceError>("the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES");
    std::vector<DeviceInfo> all;
    for (int index = 0; index < count; ++index) {
      std::array<char, 256> name{};
      std::size_t memory = 0;
      api_.check(api_.cuDeviceGetName(name.data(), name.size(), device(index)), "naming a device");
      api_.check(api_.cuDeviceTotalMem(&memory, device(index)), "measuring a device");
      const ir::Target limits = target(index);
      all.push_back(
          {.name = name.data(),
           .driver = fmt::format("CUDA {}.{}, {}, sm_{}", version / 1000, version % 1000 / 10,
                                 nvrtc_version(), limits.compute_capability),
           .is_gpu = true,
           .memory_bytes = memory,
           .compute_units = limits.compute_units,
           .subgroup_size = limits.subgroup_size,
           .max_block_threads = limits.max_block_threads,
           .shared_memory_bytes = static_cast<std::size_t>(limits.shared_memory_bytes),
           .has_f64 = true});
    }
    return all;
  }

  std::unique_ptr<runtime::Driver> open(int index) override {
    return std::make_unique<CudaDriver>(api_, device(index), target(index));
  }

 private:
  CUdevice device(int index) const {
    CUdevice handle = 0;
    api_.check(api_.cuDeviceGet(&handle, index), "finding a device");
    return handle;
  }

  ir::Target target(int index) const {
    const auto attribute = [&](CUdevice_attribute which) {
      int value = 0;
      api_.check(api_.cuDeviceGetAttribute(&value, which, device(index)), "querying a device");
      return value;
    };
    return {.language = ir::Language::cuda,
            .subgroup_size = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
            .compute_units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            .max_block_threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
            .shared_memory_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
            .compute_capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
            .is_gpu = true,
            .has_blas = true};
  }

  DriverApi api_;
};

}  // namespace
}  // namespace kiln::cuda

std::unique_ptr<kiln::runtime::Backend> kiln::runtime::open_cuda_backend() {
  return std::make_unique<cuda::CudaBackend>();
}
