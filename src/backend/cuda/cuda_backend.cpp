#include <array>
#include <bit>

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
  CudaDriver(const DriverApi& api, CUcontext context, CUdevice device, const ir::Target& target)
      : target_(target), context_{api, context, device, target.has_dependent_launch()} {}

  ir::Target target() const override { return target_; }

  runtime::Memory allocate(std::size_t bytes, MemoryKind kind) override {
    const Current cuda(context_);
    CUdeviceptr address = 0;
    void* pointer = nullptr;
    CUresult result = CUDA_SUCCESS;
    if (kind == MemoryKind::pinned) {
      result = cuda->cuMemHostAlloc(&pointer, bytes,
                                    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    } else {
      result = kind == MemoryKind::device
                   ? cuda->cuMemAlloc(&address, bytes)
                   : cuda->cuMemAllocManaged(&address, bytes, CU_MEM_ATTACH_GLOBAL);
      pointer = std::bit_cast<void*>(address);
    }
    if (result == CUDA_ERROR_OUT_OF_MEMORY) return {};
    cuda->check(result, "allocating memory");
    return {pointer, kind == MemoryKind::device ? nullptr : pointer};
  }

  void free(runtime::Memory memory, MemoryKind kind) override {
    const Current cuda(context_);
    cuda->check(kind == MemoryKind::pinned
                    ? cuda->cuMemFreeHost(memory.handle)
                    : cuda->cuMemFree(std::bit_cast<CUdeviceptr>(memory.handle)),
                "freeing memory");
  }

  std::optional<std::size_t> free_bytes() const override {
    std::size_t free = 0;
    std::size_t total = 0;
    context_.api.check(Current(context_)->cuMemGetInfo(&free, &total), "measuring memory");
    return free;
  }

  // A kernel that touched a wrong pointer would end the context.
  Address locate(runtime::Memory memory, std::size_t bytes, MemoryKind /*kind*/) override {
    const auto start = std::bit_cast<Address>(memory.handle);
    for (const Address address : {start, start + bytes - 1}) {
      unsigned type = 0;
      int owner = 0;
      std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
      std::array<void*, 2> answers{&type, &owner};
      context_.api.check(
          Current(context_)->cuPointerGetAttributes(2, attributes.data(), answers.data(), address),
          "querying a pointer");
      if (type == 0 ||
          (type == CU_MEMORYTYPE_DEVICE && owner != context_.device && memory.host == nullptr))
        fail("the {} bytes at {} are not memory of cuda:{}", bytes, memory.handle, context_.device);
    }
    return start;
  }

  std::unique_ptr<runtime::Queue> create_queue() override { return make_queue(context_); }
  std::unique_ptr<runtime::Queue> adopt_queue(void* native) override {
    return wrap_stream(context_, static_cast<CUstream>(native));
  }
  std::unique_ptr<runtime::Queue> begin_capture() override {
    return make_capturing_queue(context_);
  }
  void* native_context() override { return context_.handle; }

  std::string compiler_identity() const override {
    return nvrtc_identity(target_.compute_capability);
  }
  std::string compile(const std::string& source) override {
    return compile_to_cubin(source, target_.compute_capability);
  }
  std::optional<runtime::Assembly> assembly(const std::string& source,
                                            const std::string& /*binary*/) override {
    return runtime::Assembly{"ptx", compile_to_ptx(source, target_.compute_capability)};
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
    if (!blas_) {
      blas_ = open_cublas(context_);
      blas_->name = "cublasLtMatmul";
    }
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
           .has_f64 = true,
           .has_unified_memory =
               attribute(index, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) != 0});
    }
    return all;
  }

  std::unique_ptr<runtime::Driver> open(int index) override {
    return std::make_unique<CudaDriver>(api_, retain_primary(device(index)), device(index),
                                        target(index));
  }

  Adoption adopt(void* given, void* /*queue*/) override {
    auto* context = static_cast<CUcontext>(given);
    unsigned long long id = 0;
    CUdevice owner = 0;
    api_.check(api_.cuCtxGetId(context, &id), "adopting a context");
    api_.check(Current({api_, context})->cuCtxGetDevice(&owner), "adopting a context");
    unsigned flags = 0;
    int has_primary = 0;
    api_.check(api_.cuDevicePrimaryCtxGetState(owner, &flags, &has_primary), "adopting a context");
    if (has_primary != 0) {
      const bool is_primary = retain_primary(owner) == context;
      api_.check(api_.cuDevicePrimaryCtxRelease(owner), "adopting a context");
      if (is_primary) return {owner, 0};
    }
    return {owner, id + 1, [=, this] {
              return std::make_unique<CudaDriver>(api_, context, owner, target(owner));
            }};
  }

 private:
  CUcontext retain_primary(CUdevice owner) const {
    CUcontext context = nullptr;
    api_.check(api_.cuDevicePrimaryCtxRetain(&context, owner), "opening the device");
    return context;
  }

  int attribute(int index, CUdevice_attribute which) const {
    int value = 0;
    api_.check(api_.cuDeviceGetAttribute(&value, which, device(index)), "querying a device");
    return value;
  }

  CUdevice device(int index) const {
    CUdevice handle = 0;
    api_.check(api_.cuDeviceGet(&handle, index), "finding a device");
    return handle;
  }

  ir::Target target(int index) const {
    return {
        .language = ir::Language::cuda,
        .subgroup_size = attribute(index, CU_DEVICE_ATTRIBUTE_WARP_SIZE),
        .compute_units = attribute(index, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .max_block_threads = attribute(index, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        .shared_memory_bytes =
            attribute(index, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
        .compute_capability = 10 * attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                              attribute(index, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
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
