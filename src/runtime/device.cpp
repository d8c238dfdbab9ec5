#include "kiln/runtime/device.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <mutex>
#include <ostream>

#include "core/fork.hpp"
#include "core/settings.hpp"
#include "runtime/device_context.hpp"

namespace kiln {
namespace {

using runtime::DeviceContext;

/// A back end, whose libraries are opened when it is first asked for.
class LazyBackend {
 public:
  LazyBackend(const char* name, std::unique_ptr<runtime::Backend> (*open)())
      : info_{name}, open_(open) {}

  const std::string& name() const { return info_.name; }

  const BackendInfo& info() {
    std::call_once(opened_, [&] {
      generation_ = fork_generation();
      try {
        backend_ = open_();
        info_.devices = backend_->devices();
      } catch (const DeviceError& error) {
        info_.unavailable = error.what();
      }
      for (std::size_t i = 0; i < info_.devices.size(); ++i) {
        info_.devices[i].id = name() == "cpu" ? name() : fmt::format("{}:{}", name(), i);
      }
    });
    return info_;
  }

  /// Throws unless it has devices, and they work in this process.
  runtime::Backend& require(std::string_view id) {
    if (info().devices.empty())
      fail<DeviceError>("device '{}' is unavailable: {}", id, info_.unavailable);
    if (name() != "cpu" && generation_ != fork_generation())
      fail<DeviceError>(
          "device '{}' is unavailable: its driver was started before a fork; fork first, or use "
          "the CPU",
          id);
    return *backend_;
  }

 private:
  BackendInfo info_;
  std::unique_ptr<runtime::Backend> (*open_)();
  std::unique_ptr<runtime::Backend> backend_;
  std::once_flag opened_;
  int generation_ = 0;
};

struct Registry {
  /// In order of preference.
  std::array<LazyBackend, 3> backends{{{"cuda", runtime::open_cuda_backend},
                                       {"opencl", runtime::open_opencl_backend},
                                       {"cpu", runtime::open_cpu_backend}}};
  std::mutex opening;
  std::array<DeviceContext*, runtime::max_open_devices> open{};
  std::atomic<int> open_count = 0;
  std::atomic<DeviceContext*> default_device = nullptr;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

thread_local DeviceContext* scoped_device = nullptr;

DeviceContext* find_or_open(const DeviceInfo& info,
                            const std::function<std::unique_ptr<runtime::Driver>()>& open) {
  Registry& all = registry();
  const std::lock_guard lock(all.opening);
  const int count = all.open_count;
  for (int i = 0; i < count; ++i) {
    if (all.open[i]->info.id == info.id) return all.open[i];
  }
  if (count == runtime::max_open_devices)
    fail<DeviceError>("{} devices and adopted contexts are open, which is the limit", count);
  all.open[count] = new DeviceContext(count, info, open());
  all.open_count = count + 1;
  return all.open[count];
}

DeviceContext* open_device(std::string_view id) {
  Registry& all = registry();
  const std::size_t colon = id.find(':');
  const std::string_view number = colon == std::string_view::npos ? "0" : id.substr(colon + 1);
  int index = -1;
  const bool is_number =
      std::from_chars(number.begin(), number.end(), index).ptr == number.end() && index >= 0;
  auto* const backend = std::ranges::find(all.backends, id.substr(0, colon), &LazyBackend::name);
  if (backend == all.backends.end() || !is_number) {
    fail<DeviceError>(
        "unknown device '{}'; use cpu, cuda:N or opencl:N, as `kiln devices` lists them", id);
  }
  runtime::Backend& opened = backend->require(id);
  const BackendInfo& found = backend->info();
  if (index >= std::ssize(found.devices)) {
    fail<DeviceError>("there is no device '{}': the last {} device is {}", id, found.name,
                      found.devices.back().id);
  }

  const DeviceInfo& info = found.devices[index];
  return find_or_open(info, [&] { return opened.open(index); });
}

std::string best_device() {
  for (LazyBackend& backend : registry().backends) {
    for (const DeviceInfo& device : backend.info().devices) {
      if (device.is_gpu || backend.name() == "cpu") return device.id;
    }
  }
  if (const std::vector<DeviceInfo> others = devices(); !others.empty()) return others[0].id;
  std::string reasons;
  for (const BackendInfo& backend : backends())
    reasons += fmt::format("\n  {}: {}", backend.name, backend.unavailable);
  fail<DeviceError>("no device is available:{}", reasons);
}

}  // namespace

Device runtime::adopt_device(std::string_view backend, void* context, void* queue) {
  LazyBackend& lazy = *std::ranges::find(registry().backends, backend, &LazyBackend::name);
  const Backend::Adoption adoption = lazy.require(backend).adopt(context, queue);
  DeviceInfo info = lazy.info().devices.at(adoption.index);
  if (adoption.context_id == 0) return Device(info.id);
  info.id += fmt::format("/context-{:x}", adoption.context_id);
  return Device(*find_or_open(info, adoption.open));
}

std::vector<BackendInfo> backends() {
  std::vector<BackendInfo> all;
  for (LazyBackend& backend : registry().backends) all.push_back(backend.info());
  return all;
}

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> all;
  for (const BackendInfo& backend : backends())
    all.insert(all.end(), backend.devices.begin(), backend.devices.end());
  return all;
}

Device::Device(std::string_view id) : context_(open_device(id)) {}

const DeviceInfo& Device::info() const { return context_->info; }

std::ostream& operator<<(std::ostream& out, Device device) { return out << device.id(); }

Device default_device() {
  if (scoped_device != nullptr) return Device(*scoped_device);
  std::atomic<DeviceContext*>& chosen = registry().default_device;
  if (chosen == nullptr) {
    DeviceContext* none = nullptr;
    chosen.compare_exchange_strong(
        none, open_device(settings().device.empty() ? best_device() : settings().device));
  }
  return Device(*chosen);
}

void set_default_device(Device device) { registry().default_device = &device.context(); }

DeviceScope::DeviceScope(Device device) : outer_(std::exchange(scoped_device, &device.context())) {}
DeviceScope::~DeviceScope() { scoped_device = outer_; }

void synchronize() {
  for (int i = 0; i < registry().open_count; ++i) {
    DeviceContext& device = *registry().open[i];
    if (device.is_usable()) current_stream(Device(device)).synchronize();
  }
}

}  // namespace kiln
