// Times ten kernels in Kiln's language beside the same ones in OpenCL C on PoCL, or in CUDA C++.

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <array>
#include <cmath>
#include <cstdio>
#include <limits>
#include <thread>

#include "common/timing.hpp"
#include "kernels/contender.hpp"

namespace bench::kernels {
namespace {

constexpr double least_ratio = 0.95;
constexpr double least_cpu_mean = 2;
constexpr double most_cpu_launch_seconds = 1e-6;
constexpr double most_extra_cuda_launch_seconds = 0.5e-6;
constexpr int phases = 3;

struct Case {
  const char* name;
  Problem (*make)(const Sizing&);
};

constexpr std::array<Case, 10> cases{{{"saxpy", saxpy},
                                      {"gelu", gelu},
                                      {"reduction", reduction},
                                      {"scan", scan},
                                      {"histogram", histogram},
                                      {"transpose", transpose},
                                      {"matmul", matmul},
                                      {"stencil", stencil},
                                      {"nbody", nbody},
                                      {"mandelbrot", mandelbrot}}};

struct Options {
  std::string device;
  std::vector<std::string> kernels;
  double scale = 1;
  double budget_seconds = default_budget_seconds;
  bool no_peer = false;
};

/// Seconds for a call. The peer's are infinite if there is none.
struct Times {
  double unchecked = std::numeric_limits<double>::infinity();
  double checked = unchecked;
  double peer = unchecked;
};

using Timer = double (*)(const Contender&, double budget_seconds);

double whole_call(const Contender& contender, double budget_seconds) {
  return seconds_per_call(contender.call, contender.wait, budget_seconds);
}

/// Leaves the wait out, and keeps bursts too short to fill a queue, so the device sets no pace.
double launch_alone(const Contender& contender, double budget_seconds) {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;
  constexpr int burst = 100;
  std::vector<double> rounds;
  const auto deadline = Clock::now() + Seconds(budget_seconds);
  do {
    const auto start = Clock::now();
    for (int i = 0; i < burst; ++i) contender.call();
    rounds.push_back(Seconds(Clock::now() - start).count() / burst);
    contender.wait();
  } while (Clock::now() < deadline);
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2];
}

/// Kiln without and with bounds checks, and the peer if there is one, on one problem.
class Contest {
 public:
  Contest(Problem problem, const Peer* peer) : problem_(std::move(problem)) {
    for (const Argument& argument : problem_.arguments) buffers_.emplace_back(argument.bytes);
    const auto kiln_with = [&](const kiln::KernelOptions& options) {
      return on_kiln_stream(problem_.bind(problem_, buffers_, options), problem_, buffers_);
    };
    entries_.push_back({"Kiln", kiln_with({.bounds_checks = false}), &Times::unchecked});
    entries_.push_back({"Kiln with checks", kiln_with({}), &Times::checked});
    if (peer != nullptr)
      entries_.push_back({"the peer", peer->prepare(problem_, buffers_), &Times::peer});
  }
  Contest(const Contest&) = delete;
  Contest& operator=(const Contest&) = delete;

  const std::string& size() const { return problem_.size; }

  /// Who is wrong and how, or nothing.
  std::string failure() const {
    for (const Entry& entry : entries_) {
      const std::string wrong = mismatch(problem_.expected, entry.contender.fresh_output());
      if (!wrong.empty()) return fmt::format("{}: {}", entry.name, wrong);
    }
    return {};
  }

  /// Each one's best of a few phases, which alternate so that a slow spell hits all alike.
  Times time(Timer timer, double budget_seconds) const {
    Times best;
    for (int phase = 0; phase < phases; ++phase) {
      for (const Entry& entry : entries_) {
        // The threads of the one before spin for a while after their work.
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
        double& seconds = best.*entry.seconds;
        seconds = std::min(seconds, timer(entry.contender, budget_seconds / phases));
      }
    }
    return best;
  }

 private:
  struct Entry {
    const char* name;
    Contender contender;
    double Times::*seconds;
  };

  Problem problem_;
  Buffers buffers_;
  std::vector<Entry> entries_;
};

std::unique_ptr<Peer> peer_for(const std::string& device) {
#ifdef KILN_HAS_OPENCL
  if (device == "cpu") return pocl_peer();
#endif
#ifdef KILN_HAS_CUDA
  if (device.starts_with("cuda")) return cuda_peer();
#endif
  throw std::invalid_argument(fmt::format("this build has no peer on {}; pass --no-peer", device));
}

const char* verdict(bool is_met) { return is_met ? "met" : "MISSED"; }

std::string microseconds(double seconds, int digits = 1) {
  return std::isinf(seconds) ? "-" : fmt::format("{:.{}f}", seconds * 1e6, digits);
}

/// Whether all results were right.
bool report_kernels(const Options& options, const kiln::DeviceInfo& device, const Peer* peer) {
  fmt::print(
      "| Kernel | Size | Kiln, us | With checks, us | Checks cost | Peer, us | Peer / Kiln "
      "| {}x |\n|---|---|--:|--:|--:|--:|--:|---|\n",
      least_ratio);
  const auto against_peer = [&](double ratio, double target) {
    return peer == nullptr ? "- | -" : fmt::format("{:.2f}x | {}", ratio, verdict(ratio >= target));
  };

  bool all_right = true;
  int timed = 0;
  double log_ratios = 0;
  double log_costs = 0;
  for (const auto& [name, make] : cases) {
    if (!options.kernels.empty() && std::ranges::count(options.kernels, name) == 0) continue;
    kiln::trim_memory();
    const Contest contest(make({device.is_gpu, options.scale}), peer);
    if (const std::string failure = contest.failure(); !failure.empty()) {
      fmt::print("| {} | {} | | | | | | FAILED: {} |\n", name, contest.size(), failure);
      all_right = false;
      continue;
    }
    const Times times = contest.time(whole_call, options.budget_seconds);
    const double ratio = times.peer / times.unchecked;
    const double cost = times.checked / times.unchecked;
    fmt::print("| {} | {} | {} | {} | {:+.0f}% | {} | {} |\n", name, contest.size(),
               microseconds(times.unchecked), microseconds(times.checked), 100 * (cost - 1),
               microseconds(times.peer), against_peer(ratio, least_ratio));
    std::fflush(stdout);
    ++timed;
    log_ratios += std::log(ratio);
    log_costs += std::log(cost);
  }

  if (timed > 0) {
    const double target = device.id == "cpu" ? least_cpu_mean : least_ratio;
    fmt::print("| Geometric mean of {} (target {}x) | | | | {:+.0f}% | | {} |\n", timed, target,
               100 * (std::exp(log_costs / timed) - 1),
               against_peer(std::exp(log_ratios / timed), target));
  }
  return all_right;
}

/// Whether all results were right.
bool report_launches(const Options& options, const kiln::DeviceInfo& device, const Peer* peer) {
  const Contest contest(tiny(), peer);
  if (const std::string failure = contest.failure(); !failure.empty()) {
    fmt::print("\nThe tiny kernel FAILED: {}\n", failure);
    return false;
  }
  const Times host = contest.time(launch_alone, options.budget_seconds);
  const Times whole = contest.time(whole_call, options.budget_seconds);
  const double limit =
      device.id == "cpu" ? most_cpu_launch_seconds : host.peer + most_extra_cuda_launch_seconds;

  fmt::print(
      "\n| Cached launch, three arguments | Host, us | Until done, us | Host's limit, us | |\n"
      "|---|--:|--:|--:|---|\n");
  const auto row = [&](const char* name, double Times::*seconds, bool has_target) {
    fmt::print("| {} | {} | {} | {} | {} |\n", name, microseconds(host.*seconds, 3),
               microseconds(whole.*seconds, 3), has_target ? microseconds(limit, 3) : "-",
               has_target ? verdict(host.*seconds < limit) : "-");
  };
  row("Kiln", &Times::unchecked, std::isfinite(limit));
  row("Kiln with checks", &Times::checked, std::isfinite(limit));
  if (peer != nullptr) row("Peer", &Times::peer, false);
  return true;
}

int run_command_line(int argc, char** argv) {
  std::vector<std::string> names;
  names.reserve(cases.size());
  for (const Case& each : cases) names.emplace_back(each.name);

  Options options;
  CLI::App app("Times kernels in Kiln's language beside OpenCL C on PoCL, or CUDA C++.");
  app.add_option("kernels", options.kernels, "Which to run (default: all)")
      ->check(CLI::IsMember(names));
  app.add_option("--device", options.device, "cpu, cuda:N or opencl:N (default: the best one)");
  app.add_option("--scale", options.scale, "Multiplies the work of each kernel")
      ->check(CLI::PositiveNumber);
  app.add_option("--budget", options.budget_seconds, "Seconds of timing for each case")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_flag("--no-peer", options.no_peer, "Time Kiln alone");
  app.footer("Exits with 1 if a result is wrong; a missed target is only printed.");
  CLI11_PARSE(app, argc, argv);

  if (!options.device.empty()) kiln::set_default_device(kiln::Device(options.device));
  const kiln::DeviceInfo device = kiln::default_device().info();
  const std::unique_ptr<Peer> peer = options.no_peer ? nullptr : peer_for(device.id);
  fmt::print("- Kiln: {}, {}; {}; {} compute units\n- Peer: {}\n\n", device.id, device.name,
             device.driver, device.compute_units, peer ? peer->description() : "none");

  const bool kernels_are_right = report_kernels(options, device, peer.get());
  return report_launches(options, device, peer.get()) && kernels_are_right ? 0 : 1;
}

}  // namespace
}  // namespace bench::kernels

int main(int argc, char** argv) {
  try {
    return bench::kernels::run_command_line(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kiln-kernel-bench: %s\n", error.what());
    return 1;
  }
}
