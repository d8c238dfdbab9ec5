#pragma once

#include <functional>
#include <memory>
#include <mutex>

namespace kiln {

/// Runs tasks in order on a thread of its own, which starts with the first of them and finishes
/// them all even if this is destroyed. Tasks must not throw.
class SerialThread {
 public:
  SerialThread();
  SerialThread(const SerialThread&) = delete;
  SerialThread& operator=(const SerialThread&) = delete;
  ~SerialThread();

  /// Waits if very many tasks are unfinished.
  void push(std::function<void()> task);
  /// Whether every task has finished.
  bool is_idle();
  /// Waits for the tasks pushed so far.
  void drain();

 private:
  struct State;

  /// Starts afresh in a forked child, or throws if that has lost tasks.
  State& state();

  std::shared_ptr<State> state_;
};

}  // namespace kiln
