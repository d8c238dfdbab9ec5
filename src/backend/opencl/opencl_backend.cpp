#include <algorithm>
#include <cctype>
#include <set>

#include "backend/opencl/memory.hpp"
#include "backend/opencl/queue.hpp"

namespace kiln::opencl {
namespace {

using runtime::Address;

template <class T>
T property(cl_device_id device, cl_device_info name) {
  return ask<T>(api().clGetDeviceInfo, device, name);
}

/// Reads text through one of OpenCL's ask-the-size-first queries.
template <class Query, class... Keys>
std::string text_of(Query query, Keys... keys) {
  std::size_t size = 0;
  check(query(keys..., 0, nullptr, &size), "a query");
  std::vector<char> text(size + 1);
  check(query(keys..., size, text.data(), nullptr), "a query");
  return text.data();
}

std::string text_property(cl_device_id device, cl_device_info name) {
  return text_of(api().clGetDeviceInfo, device, name);
}

bool is_gpu(cl_device_id device) {
  return (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

ir::Target target_of(cl_device_id device) {
  const std::string extensions = text_property(device, CL_DEVICE_EXTENSIONS);
  ir::Target target{
      .language = ir::Language::opencl,
      .compute_units = static_cast<int>(property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
      .max_block_threads = static_cast<int>(std::min<std::size_t>(
          property<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), 1024)),
      .shared_memory_bytes = static_cast<int>(property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE)),
      .max_parameter_bytes = static_cast<int>(
          std::min<std::size_t>(property<std::size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE), 4096)),
      .has_f64 = extensions.find("cl_khr_fp64") != std::string::npos,
      .is_gpu = is_gpu(device),
      .has_64_bit_atomics = extensions.find("cl_khr_int64_extended_atomics") != std::string::npos};
  // OpenCL C 1.2 has no subgroups, but NVIDIA's takes PTX. Elsewhere each thread is its own.
  if (extensions.find("cl_nv_device_attribute_query") != std::string::npos) {
    target.subgroup_size = static_cast<int>(property<cl_uint>(device, CL_DEVICE_WARP_SIZE_NV));
    target.compute_capability =
        static_cast<int>(10 * property<cl_uint>(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
                         property<cl_uint>(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
  }
  return target;
}

std::string driver_of(cl_device_id device) {
  return fmt::format("{}, driver {}", text_property(device, CL_DEVICE_VERSION),
                     text_property(device, CL_DRIVER_VERSION));
}

class OpenclDriver final : public runtime::Driver {
 public:
  OpenclDriver(cl_context context, cl_device_id device)
      : device_(device), target_(target_of(device)), context_(context), memory_(context, device) {
    if ((property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG) &
         CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
    identity_ = fmt::format("{} {} {} {}", text_property(device, CL_DEVICE_NAME), driver_of(device),
                            options_, keeps_source_);
  }

  ir::Target target() const override { return target_; }

  runtime::Memory allocate(std::size_t bytes, MemoryKind kind) override {
    return memory_.allocate(bytes, kind);
  }
  void free(runtime::Memory memory, MemoryKind kind) override { memory_.free(memory, kind); }
  std::optional<std::size_t> free_bytes() const override { return std::nullopt; }
  // Queues may not write to one buffer at the same time, even to different parts.
  bool has_pointers() const override { return false; }

  Address locate(runtime::Memory memory, std::size_t bytes, MemoryKind kind) override {
    auto* buffer = static_cast<cl_mem>(memory.handle);
    if (ask<cl_context>(api().clGetMemObjectInfo, buffer, CL_MEM_CONTEXT) != context_)
      fail("the cl_mem belongs to another context; use a stream from adopt_opencl_queue");
    if (const auto size = ask<std::size_t>(api().clGetMemObjectInfo, buffer, CL_MEM_SIZE);
        size < bytes)
      fail("the cl_mem has {} bytes, and {} are needed", size, bytes);
    return addresses_.add(buffer, kind == MemoryKind::pinned ? memory.host : nullptr);
  }
  void forget(Address address) override { addresses_.remove(address); }
  runtime::NativeMemory native(Address address) override {
    const AddressSpace::Place place = addresses_.find(address);
    return {place.buffer, place.offset};
  }

  std::unique_ptr<runtime::Queue> create_queue() override {
    cl_int status = CL_SUCCESS;
    cl_command_queue queue =
        api().clCreateCommandQueue(context_, device_, CL_QUEUE_PROFILING_ENABLE, &status);
    check(status, "creating a stream");
    return make_queue(context_, queue, addresses_);
  }
  std::unique_ptr<runtime::Queue> adopt_queue(void* native) override {
    auto* queue = static_cast<cl_command_queue>(native);
    if ((ask<cl_command_queue_properties>(api().clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES) &
         CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0)
      fail("adopt_opencl_queue: the queue runs out of order, and a stream does not");
    check(api().clRetainCommandQueue(queue), "adopting a queue");
    return make_queue(context_, queue, addresses_);
  }
  void* native_context() override { return context_; }

  std::string compiler_identity() const override { return identity_; }

  std::string compile(const std::string& source) override {
    if (keeps_source_) return source;
    const Owned<cl_program> program = from_source(source);
    std::size_t size = 0;
    check(
        api().clGetProgramInfo(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr),
        "saving a kernel");
    std::string binary(size, '\0');
    char* destination = binary.data();
    check(api().clGetProgramInfo(program.get(), CL_PROGRAM_BINARIES, sizeof destination,
                                 &destination, nullptr),
          "saving a kernel");
    return binary;
  }

  std::optional<runtime::Assembly> assembly(const std::string& /*source*/,
                                            const std::string& binary) override {
    std::string text = binary.substr(0, binary.find_last_not_of('\0') + 1);
    const auto is_text = [](unsigned char c) { return c >= ' ' || std::isspace(c) != 0; };
    if (keeps_source_ || text.empty() || !std::ranges::all_of(text, is_text)) return std::nullopt;
    return runtime::Assembly{target_.compute_capability > 0 ? "ptx" : "s", std::move(text)};
  }

  std::unique_ptr<runtime::Module> load(const std::string& binary, const ir::Kernel& kernel,
                                        const codegen::Source& /*source*/) override {
    const Owned<cl_program> program = keeps_source_ ? from_source(binary) : from_binary(binary);
    cl_int status = CL_SUCCESS;
    auto module = std::make_unique<OpenclModule>();
    module->kernel = api().clCreateKernel(program.get(), codegen::entry_point, &status);
    check(status, "finding a kernel");
    module->block_threads = kernel.block_threads;
    module->parameters = kernel.parameters;
    return module;
  }

 private:
  Owned<cl_program> from_source(const std::string& source) const {
    const char* text = source.c_str();
    cl_int status = CL_SUCCESS;
    Owned<cl_program> program(api().clCreateProgramWithSource(context_, 1, &text, nullptr, &status),
                              api().clReleaseProgram);
    build(program.get(), status);
    return program;
  }

  Owned<cl_program> from_binary(const std::string& binary) const {
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const std::size_t size = binary.size();
    cl_int status = CL_SUCCESS;
    Owned<cl_program> program(
        api().clCreateProgramWithBinary(context_, 1, &device_, &size, &bytes, nullptr, &status),
        api().clReleaseProgram);
    build(program.get(), status);
    return program;
  }

  void build(cl_program program, cl_int creation_status) const {
    check(creation_status, "creating a program");
    cl_int status = CL_BUILD_PROGRAM_FAILURE;
    // PoCL's build also fails if another process replaces the cache entry under it.
    for (int tries = keeps_source_ ? 8 : 1; tries > 0 && status != CL_SUCCESS; --tries) {
      status = api().clBuildProgram(program, 1, &device_, options_.c_str(), nullptr, nullptr);
    }
    if (status != CL_SUCCESS) {
      fail<DeviceError>(
          "OpenCL could not compile a kernel:\n{}",
          text_of(api().clGetProgramBuildInfo, program, device_, CL_PROGRAM_BUILD_LOG));
    }
  }

  cl_device_id device_;
  ir::Target target_;
  cl_context context_;
  MemoryMaker memory_;
  std::string options_ = "-cl-std=CL1.2 -w";
  std::string identity_;
  /// PoCL packs a binary from its own cache folder, and packs a broken one if another process is
  /// writing there. That cache makes building from source as fast.
  bool keeps_source_ = driver_of(device_).find("PoCL") != std::string::npos;
  AddressSpace addresses_;
};

class OpenclBackend final : public runtime::Backend {
 public:
  OpenclBackend() {
    // With nothing to list, these return an error and leave the count at zero.
    cl_uint count = 0;
    api().clGetPlatformIDs(0, nullptr, &count);
    std::vector<cl_platform_id> platforms(count);
    if (count > 0)
      check(api().clGetPlatformIDs(count, platforms.data(), nullptr), "listing platforms");
    for (cl_platform_id platform : platforms) {
      count = 0;
      api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
      if (count == 0) continue;
      devices_.resize(devices_.size() + count);
      check(api().clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count,
                                 &devices_[devices_.size() - count], nullptr),
            "listing devices");
    }
    if (devices_.empty()) {
      fail<DeviceError>(
          "no OpenCL driver has a device; install your GPU's, or PoCL (Debian and Ubuntu: apt "
          "install pocl-opencl-icd)");
    }
    std::ranges::stable_partition(devices_, is_gpu);
  }

  std::vector<DeviceInfo> devices() const override {
    std::vector<DeviceInfo> all;
    for (cl_device_id device : devices_) {
      const ir::Target limits = target_of(device);
      all.push_back({.name = text_property(device, CL_DEVICE_NAME),
                     .driver = driver_of(device),
                     .is_gpu = is_gpu(device),
                     .memory_bytes = property<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE),
                     .compute_units = limits.compute_units,
                     .subgroup_size = limits.subgroup_size,
                     .max_block_threads = limits.max_block_threads,
                     .shared_memory_bytes = static_cast<std::size_t>(limits.shared_memory_bytes),
                     .has_f64 = limits.has_f64,
                     .has_unified_memory = has_fine_grained_svm(device)});
    }
    return all;
  }

  std::unique_ptr<runtime::Driver> open(int index) override {
    cl_int status = CL_SUCCESS;
    cl_context context =
        api().clCreateContext(nullptr, 1, &devices_[index], nullptr, nullptr, &status);
    check(status, "opening the device");
    const std::lock_guard lock(mutex_);
    own_contexts_.insert(context);
    return std::make_unique<OpenclDriver>(context, devices_[index]);
  }

  Adoption adopt(void* given_context, void* given_queue) override {
    auto* context = static_cast<cl_context>(given_context);
    auto* queue = static_cast<cl_command_queue>(given_queue);
    if (queue != nullptr)
      context = ask<cl_context>(api().clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT);
    std::vector<cl_device_id> members(
        ask<cl_uint>(api().clGetContextInfo, context, CL_CONTEXT_NUM_DEVICES));
    check(api().clGetContextInfo(context, CL_CONTEXT_DEVICES, std::span(members).size_bytes(),
                                 members.data(), nullptr),
          "adopting a context");
    cl_device_id device =
        queue != nullptr ? ask<cl_device_id>(api().clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE)
                         : members.at(0);
    const auto index = static_cast<int>(std::ranges::find(devices_, device) - devices_.begin());
    if (index == std::ssize(devices_)) fail<DeviceError>("an OpenCL sub-device cannot be adopted");
    const std::lock_guard lock(mutex_);
    // It is never released, so no later context has its address.
    return {index, own_contexts_.contains(context) ? 0 : std::bit_cast<std::uint64_t>(context),
            [=] {
              check(api().clRetainContext(context), "adopting a context");
              return std::make_unique<OpenclDriver>(context, device);
            }};
  }

 private:
  std::vector<cl_device_id> devices_;
  std::mutex mutex_;
  std::set<cl_context> own_contexts_;
};

}  // namespace
}  // namespace kiln::opencl

std::unique_ptr<kiln::runtime::Backend> kiln::runtime::open_opencl_backend() {
  return std::make_unique<opencl::OpenclBackend>();
}
