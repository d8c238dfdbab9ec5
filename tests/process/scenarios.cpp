#include "process/scenarios.hpp"

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>

#include "support/checks.hpp"

namespace kiln::test {
namespace {

std::string requested_scenario() {
  const char* name = std::getenv(scenario_variable);
  return name != nullptr ? name : "";
}

void require(const testing::AssertionResult& result) {
  if (!result) throw std::runtime_error(result.message());
}

/// Made before `main`, and destroyed after everything that Kiln makes on first use.
struct Globals {
  Tensor evaluated;
  Tensor pending;
  std::vector<Buffer<float>> buffers;
  std::vector<Stream> streams;

  Globals() {
    if (requested_scenario() != "globals") return;
    evaluated = asarray({1.0f, 2.0f}) * 2;
    eval(evaluated);
    pending = evaluated + 1;
  }
} globals;

void exit_with_globals() {
  require(holds(globals.pending, {3, 5}));
  globals.streams.emplace_back(default_device());
  globals.buffers.emplace_back(1000, globals.streams.back());
  // Exit finds one tensor queued and perhaps running, and one not evaluated at all.
  globals.evaluated = contiguous(ones({1 << 22}));
  eval(globals.evaluated);
  globals.pending = globals.evaluated + 1;
}

/// The runtime's objects, likewise.
struct RuntimeGlobals {
  Stream stream{default_device()};
  Vector<int> values{3, 1, stream};
  Box<int> box{2, {stream, system_memory_source()}};
  std::vector<int, PinnedAllocator<int>> pinned{1, 2};
  std::pmr::vector<int> polymorphic{{1, 2}, pinned_resource()};
  Event event = stream.record();
  LaunchGraph graph{[this](const Stream& on) { copy(box.span(), values.span().last(1), on); }};
};
const std::unique_ptr<RuntimeGlobals> runtime_globals =
    requested_scenario() == "runtime-globals" ? std::make_unique<RuntimeGlobals>() : nullptr;

void exit_with_runtime_globals() {
  runtime_globals->graph.replay();
  require(testing::AssertionResult(runtime_globals->values.to_vector() == std::vector{1, 1, 2}));
  runtime_globals->graph.replay(runtime_globals->stream);
}

void exit_with_busy_streams() {
  for (int i = 0; i < 3; ++i) {
    const Stream stream(default_device());
    Buffer<int> buffer(1 << 22, stream);
    for (int value = 0; value < 20; ++value) {
      fill(buffer.span(), value, stream);
      stream.call([] {});
    }
  }
}

/// Each chain has another length, and so is another kernel.
void run_chains(int count) {
  const Array start = host::iota({3});
  for (int length = 1; length <= count; ++length) {
    Tensor x = upload(start);
    Array expected = start;
    for (int i = 0; i < length; ++i) {
      x = abs(x - 5) * 2;
      expected = host::abs(expected - 5) * 2;
    }
    require(matches(x, expected));
  }
  std::cout << (stats().kernels_compiled > 0 ? "compiled" : "found in the cache") << '\n';
}

void open_default_device() {
  try {
    const Device device = default_device();
    std::cout << "opened " << device << '\n';
  } catch (const DeviceError& error) {
    std::cout << "DeviceError: " << error.what() << '\n';
  }
}

}  // namespace

bool run_requested_scenario() {
  const std::string name = requested_scenario();
  if (name.empty()) return false;
  // Turns a hang, at exit too, into a failure.
  alarm(300);
  if (name == "globals") {
    exit_with_globals();
  } else if (name == "runtime-globals") {
    exit_with_runtime_globals();
  } else if (name == "busy-streams") {
    exit_with_busy_streams();
  } else if (name == "one-kernel") {
    run_chains(1);
  } else if (name == "several-kernels") {
    run_chains(6);
  } else if (name == "open-device") {
    open_default_device();
  } else {
    throw std::invalid_argument("no scenario is named " + name);
  }
  return true;
}

}  // namespace kiln::test
