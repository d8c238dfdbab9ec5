#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <kiln/kiln.hpp>

#include "core/settings.hpp"
#include "runtime/disk_cache.hpp"

namespace {

void list_devices() {
  for (const kiln::BackendInfo& backend : kiln::backends()) {
    if (backend.devices.empty())
      fmt::print("{:<9} unavailable: {}\n", backend.name, backend.unavailable);
    for (const kiln::DeviceInfo& device : backend.devices) {
      fmt::print("{:<9} {}\n", device.id, device.name);
      fmt::print("          {}\n", device.driver);
      fmt::print(
          "          {:.1f} GiB, {} compute units, subgroups of {}, blocks of up to {} threads and "
          "{} KiB shared, {}\n",
          static_cast<double>(device.memory_bytes) / (1 << 30), device.compute_units,
          device.subgroup_size, device.max_block_threads, device.shared_memory_bytes >> 10,
          device.has_f64 ? "f64" : "no f64");
    }
  }
  if (!kiln::devices().empty()) fmt::print("default:  {}\n", kiln::default_device().id());
}

void show_cache(bool clears) {
  const kiln::Settings& settings = kiln::settings();
  if (settings.cache_dir.empty()) kiln::fail("there is no disk cache; set KILN_CACHE_DIR or HOME");
  const kiln::runtime::DiskCache cache(settings.cache_dir, settings.cache_bytes);
  if (clears) fmt::print("removed: {}\n", cache.clear());
  const kiln::runtime::DiskCache::Usage usage = cache.usage();
  fmt::print("folder:  {}\n", cache.folder().string());
  fmt::print("entries: {}\n", usage.entries);
  fmt::print("bytes:   {} ({:.1f} MiB)\n", usage.bytes,
             static_cast<double>(usage.bytes) / (1 << 20));
  fmt::print("cap:     {} MiB\n", settings.cache_bytes >> 20);
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Kiln's command-line tool");
  app.set_version_flag("--version", KILN_VERSION);
  app.require_subcommand(1);
  app.add_subcommand("devices", "List each device, and why any back end is unavailable")
      ->callback(list_devices);
  bool clears = false;
  app.add_subcommand("cache", "Show the disk cache of compiled kernels")
      ->callback([&] { show_cache(clears); })
      ->add_flag("--clear", clears, "Delete its entries");
  CLI11_PARSE(app, argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "kiln: %s\n", error.what());
  return 1;
}
