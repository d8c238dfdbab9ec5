#include "core/serial_thread.hpp"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

#include "core/fail.hpp"
#include "core/fork.hpp"

namespace kiln {

struct SerialThread::State {
  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      has_work.wait(lock, [&] { return !tasks.empty() || is_closed; });
      if (tasks.empty()) return;
      std::function<void()> task = std::move(tasks.front());
      tasks.pop_front();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
      ++finished;
      has_finished.notify_all();
    }
  }

  std::atomic<int> generation = fork_generation();
  std::mutex mutex;
  std::condition_variable has_work;
  std::condition_variable has_finished;
  std::deque<std::function<void()>> tasks;
  std::atomic<std::uint64_t> pushed = 0;
  std::atomic<std::uint64_t> finished = 0;
  bool is_started = false;
  bool is_closed = false;
};

SerialThread::SerialThread() : state_(std::make_shared<State>()) {}

SerialThread::~SerialThread() {
  if (state_->generation != fork_generation()) return;
  const std::lock_guard lock(state_->mutex);
  state_->is_closed = true;
  state_->has_work.notify_one();
}

SerialThread::State& SerialThread::state() {
  if (state_->generation != fork_generation()) {
    static constinit std::mutex restarting;
    const std::lock_guard lock(restarting);
    if (state_->generation == fork_generation()) return *state_;
    if (state_->finished != state_->pushed)
      fail<DeviceError>(
          "a stream had unfinished work when the process forked; synchronize before forking");
    // Not destroyed first: the parent's thread may have been holding its mutex, or waiting.
    std::construct_at(&state_->mutex);
    std::construct_at(&state_->has_work);
    std::construct_at(&state_->has_finished);
    state_->is_started = false;
    state_->generation = fork_generation();
  }
  return *state_;
}

void SerialThread::push(std::function<void()> task) {
  constexpr std::size_t most_tasks = 1 << 16;
  State& self = state();
  std::unique_lock lock(self.mutex);
  self.has_finished.wait(lock, [&] { return self.tasks.size() < most_tasks; });
  if (!self.is_started) std::thread([kept = state_] { kept->serve(); }).detach();
  self.is_started = true;
  self.tasks.push_back(std::move(task));
  ++self.pushed;
  lock.unlock();
  self.has_work.notify_one();
}

bool SerialThread::is_idle() {
  const State& self = state();
  const std::uint64_t pushed = self.pushed;
  return self.finished >= pushed;
}

void SerialThread::drain() {
  if (is_idle()) return;
  State& self = state();
  std::unique_lock lock(self.mutex);
  self.has_finished.wait(lock,
                         [&, pushed = self.pushed.load()] { return self.finished >= pushed; });
}

}  // namespace kiln
