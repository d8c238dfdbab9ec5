#include "kiln/runtime/device.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <mutex>
#include <ostream>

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

  std::unique_ptr<runtime::Driver> open_device(int index) { return backend_->open(index); }

 private:
  BackendInfo info_;
  std::unique_ptr<runtime::Backend> (*open_)();
  std::unique_ptr<runtime::Backend> backend_;
  std::once_flag opened_;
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
  const BackendInfo& found = backend->info();
  if (found.devices.empty())
    fail<DeviceError>("device '{}' is unavailable: {}", id, found.unavailable);
  if (index >= std::ssize(found.devices)) {
    fail<DeviceError>("there is no device '{}': the last {} device is {}", id, found.name,
                      found.devices.back().id);
  }

  const std::lock_guard lock(all.opening);
  const int count = all.open_count;
  for (int i = 0; i < count; ++i) {
    if (all.open[i]->info.id == found.devices[index].id) return all.open[i];
  }
  all.open.at(count) = new DeviceContext(count, found.devices[index], backend->open_device(index));
  all.open_count = count + 1;
  return all.open[count];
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
  std::atomic<DeviceContext*>& chosen = registry().default_device;
  if (chosen == nullptr) {
    DeviceContext* none = nullptr;
    chosen.compare_exchange_strong(
        none, open_device(settings().device.empty() ? best_device() : settings().device));
  }
  return Device(*chosen);
}

void set_default_device(Device device) { registry().default_device = &device.context(); }

void synchronize() {
  for (int i = 0; i < registry().open_count; ++i) registry().open[i]->queue->synchronize();
}

MemoryStats memory_stats(Device device) { return device.context().pool.stats(); }
void set_memory_limit(std::size_t bytes, Device device) { device.context().pool.set_limit(bytes); }
void trim_memory(Device device) { device.context().pool.trim(); }

}  // namespace kiln
