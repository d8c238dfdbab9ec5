#include "runtime/profiler.hpp"

#include <mutex>

#include "core/settings.hpp"
#include "runtime/profile_collector.hpp"

namespace kiln::runtime {
namespace {

/// It records no plans, so that a replay is plain launches, each with its own time.
class ProfilingQueue final : public Queue {
 public:
  ProfilingQueue(const DeviceInfo& device, std::unique_ptr<Queue> inner)
      : inner_(std::move(inner)), track_(collector_.add_stream(device, *inner_)) {}

  // These two may wait for the device, so they must not lock other threads out meanwhile.
  void upload(const void* from, Address to, std::size_t bytes) override {
    time("[upload]", [&] { inner_->upload(from, to, bytes); });
  }
  void download(Address from, void* to, std::size_t bytes) override {
    time("[download]", [&] { inner_->download(from, to, bytes); });
  }

  void copy(Address from, Address to, std::size_t bytes) override {
    time_alone("[copy]", [&] { inner_->copy(from, to, bytes); });
  }
  void fill(Address to, std::size_t bytes, std::uint32_t pattern, int pattern_bytes) override {
    time_alone("[fill]", [&] { inner_->fill(to, bytes, pattern, pattern_bytes); });
  }
  void launch(const Launch& launch) override {
    time_alone(launch.name != nullptr ? std::string_view(launch.name) : launch.module->name,
               [&] { inner_->launch(launch); });
  }
  void submit_native(const char* name, const std::function<void(void*)>& work) override {
    time_alone(name, [&] { inner_->submit_native(name, work); });
  }

  void prefetch(Address address, std::size_t bytes, bool to_host) override {
    inner_->prefetch(address, bytes, to_host);
  }
  void call(HostCall call) override { inner_->call(call); }
  std::shared_ptr<Marker> mark(bool is_timed) override { return inner_->mark(is_timed); }
  void wait(const std::shared_ptr<Marker>& marker) override { inner_->wait(marker); }
  void synchronize() override { inner_->synchronize(); }
  bool is_idle() override { return inner_->is_idle(); }
  void* native() override { return inner_->native(); }

 private:
  template <class Work>
  void time(std::string_view name, Work work) {
    if (!collector_.is_active()) return work();
    std::shared_ptr<Marker> start = inner_->mark(true);
    work();
    collector_.add(track_, {std::string(name), std::move(start), inner_->mark(true)});
  }

  /// Keeps other threads' launches from coming between the markers.
  template <class Work>
  void time_alone(std::string_view name, Work work) {
    // A forked child may have inherited the mutex locked.
    if (!collector_.is_active()) return work();
    const std::lock_guard lock(mutex_);
    time(name, work);
  }

  ProfileCollector& collector_ = ProfileCollector::instance();
  std::unique_ptr<Queue> inner_;
  ProfileReport::Track track_;
  std::mutex mutex_;
};

}  // namespace

std::unique_ptr<Queue> with_profiling(const DeviceInfo& device, std::unique_ptr<Queue> queue) {
  if (settings().profile_path.empty() || !ProfileCollector::instance().is_active()) return queue;
  return std::make_unique<ProfilingQueue>(device, std::move(queue));
}

}  // namespace kiln::runtime
