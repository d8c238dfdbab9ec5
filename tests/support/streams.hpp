#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <memory>
#include <utility>

#include "kiln/runtime.hpp"

namespace kiln::test {

/// Holds back a stream's later work until it is released or destroyed. Allocate and warm up first,
/// and keep to one at a time: drivers may wait for it, and CUDA may run all callbacks on one
/// thread.
class Stall {
 public:
  explicit Stall(Stream stream) : stream_(std::move(stream)) {
    stream_.call([opened = gate_.get_future().share()] {
      // Turns a deadlock into a failure.
      if (opened.wait_for(std::chrono::seconds(30)) != std::future_status::ready)
        ADD_FAILURE() << "the test waited for a stream that it had stalled";
    });
  }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;
  ~Stall() { release(); }

  void release() {
    if (!std::exchange(is_released_, true)) gate_.set_value();
  }

  /// Runs `action` on another thread, and releases the stream once it has had time to overtake it.
  /// Whether it was still waiting then, which a slow machine can only make truer.
  template <class Action>
  bool holds_back(Action action) {
    std::future<void> done = std::async(std::launch::async, action);
    const bool waited = done.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout;
    release();
    done.get();
    return waited;
  }

 private:
  Stream stream_;
  std::promise<void> gate_;
  bool is_released_ = false;
};

/// For evaluating tensors behind a stall: a thread that has evaluated many waits for its stream.
template <class Action>
void on_new_thread(Action action) {
  std::async(std::launch::async, action).get();
}

class TwoStreams : public testing::Test {
 protected:
  void SetUp() override {
    // CUDA loads the kernels behind fills and copies on their first use.
    Buffer<int> buffer(2048);
    fill(buffer.span(), 0x01020304);
    copy(buffer.span().first(1024), buffer.span().last(1024));
  }
  void TearDown() override { settle(); }

  void settle() const {
    first.synchronize();
    second.synchronize();
    synchronize();
  }

  Stream first{default_device()};
  Stream second{default_device()};
};

}  // namespace kiln::test
