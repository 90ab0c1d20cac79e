// Noting when each execution ends, on a runtime that can only be waited for and never calls back.
#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "core/stopwatch.h"
#include "fulltilt/runtime.h"

namespace fulltilt::pjrt {

class ExecutionWatcher {
 public:
  explicit ExecutionWatcher(Runtime& runtime);
  ExecutionWatcher(const ExecutionWatcher&) = delete;
  ExecutionWatcher& operator=(const ExecutionWatcher&) = delete;
  ~ExecutionWatcher();

  /// The time at which `result` was computed, or the execution's error. Executions are watched in their order.
  std::shared_future<Clock::time_point> watch(Runtime::Handle result);

 private:
  void work(const std::stop_token& stop);

  Runtime& runtime_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::deque<std::pair<Runtime::Handle, std::promise<Clock::time_point>>> pending_;
  std::jthread thread_;
};

}  // namespace fulltilt::pjrt
