// Times and checks Kiln alone. scripts/bench runs it beside the peers.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <kiln/kiln.hpp>
#include <map>

#include "common/measurement.hpp"
#include "workloads/workloads.hpp"

namespace bench {
namespace {

struct Options {
  std::string device;
  std::vector<std::string> cases;
  std::uint64_t seed = 0;
  double budget_seconds = default_budget_seconds;
  std::string engine = "fastest";
  bool tf32 = false;
  bool warm_only = false;
  bool json = false;
  bool describe = false;
};

std::map<std::string, kiln::MatmulEngine> engines() {
  using enum kiln::MatmulEngine;
  return {{"fastest", fastest}, {"mma-sync", mma_sync}, {"fma", fma}, {"cublas", cublas}};
}

std::vector<WorkloadType> all_workloads() {
  std::vector<WorkloadType> types;
  for (const auto& group :
       {memory_bound_workloads(), product_workloads(), latency_workloads(), training_workloads()}) {
    types.insert(types.end(), group.begin(), group.end());
  }
  return types;
}

void describe_device() {
  const kiln::DeviceInfo info = kiln::default_device().info();
  nlohmann::json description{{"id", info.id},
                             {"name", info.name},
                             {"driver", info.driver},
                             {"is_gpu", info.is_gpu},
                             {"cuda_id", nullptr}};
  if (info.is_gpu) {
    // An OpenCL device may be a GPU that CUDA reaches too.
    for (const kiln::DeviceInfo& other : kiln::devices()) {
      if (!other.id.starts_with("cuda") || other.name != info.name) continue;
      if (description["cuda_id"].is_null() || other.id == info.id)
        description["cuda_id"] = other.id;
    }
  }
  std::cout << description << '\n';
}

std::string readable(const Measurement& result) {
  if (result.seconds == 0) return fmt::format("{:<40} FAILED: {}", result.spec, result.failure);
  return fmt::format("{:<40} {:>10.2f} us   {}", result.spec, result.seconds * 1e6,
                     result.failure.empty() ? fmt::format("error {:.1e}", result.error)
                                            : "FAILED: " + result.failure);
}

/// Runs all that a measurement would, the check included, so that its kernels are in the cache.
void warm(std::span<const WorkloadType> types, const std::string& spec, std::uint64_t seed) {
  RandomData random(seed);
  const auto workload = make_workload(types, spec, random);
  for (int i = 0; i < warm_up_calls; ++i) workload->call();
  workload->check();
}

/// Whether every case ran and was right.
bool run(const Options& options) {
  if (!options.device.empty()) kiln::set_default_device(kiln::Device(options.device));
  kiln::set_matmul_options({.allow_tf32 = options.tf32, .engine = engines().at(options.engine)});
  if (options.describe) describe_device();

  const std::vector<WorkloadType> types = all_workloads();
  bool all_passed = true;
  for (const std::string& spec : options.cases) {
    if (options.warm_only) {
      warm(types, spec, options.seed);
    } else {
      const Measurement result = measure(
          types, spec, options.seed, [] { kiln::synchronize(); }, options.budget_seconds);
      std::cout << (options.json ? nlohmann::json(result).dump() : readable(result)) << std::endl;
      all_passed = all_passed && result.failure.empty();
    }
    // Each case starts from an empty pool, whatever ran before it.
    kiln::trim_memory();
  }
  return all_passed;
}

std::string list_of_cases() {
  std::string text = "Cases, such as softmax-rows:4096x2048:";
  for (const WorkloadType& type : all_workloads()) text += "\n  " + type.usage();
  return text;
}

int run_command_line(int argc, char** argv) {
  Options options;
  CLI::App app("Times Kiln's workloads, and checks them against double precision.");
  app.add_option("cases", options.cases, "Workloads with their sizes");
  app.add_option("--device", options.device, "cpu, cuda:N or opencl:N (default: the best one)");
  app.add_option("--seed", options.seed, "Seed of the random inputs");
  app.add_option("--budget", options.budget_seconds, "Seconds of timing for each case")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_option("--engine", options.engine, "The instructions of large products on CUDA")
      ->check(CLI::IsMember(engines()))
      ->capture_default_str();
  app.add_flag("--tf32", options.tf32, "Let f32 products round as TF32 does, and check them so");
  app.add_flag("--warm-only", options.warm_only, "Only fill the kernel cache; time nothing");
  app.add_flag("--json", options.json, "Print a line of JSON for each case");
  app.add_flag("--describe", options.describe, "Print the device as JSON");
  app.footer(list_of_cases());
  CLI11_PARSE(app, argc, argv);
  if (options.cases.empty() && !options.describe) {
    std::cerr << app.help();
    return 2;
  }
  return run(options) ? 0 : 1;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    return bench::run_command_line(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "kiln-bench: " << error.what() << '\n';
    return 1;
  }
}
