#include "backend/pjrt/execution_watcher.h"

namespace fulltilt::pjrt {

ExecutionWatcher::ExecutionWatcher(Runtime& runtime)
    : runtime_(runtime), thread_([this](const std::stop_token& stop) { work(stop); }) {}

ExecutionWatcher::~ExecutionWatcher() {
  runtime_.while_blocked([this] { thread_ = {}; });
}

std::shared_future<Clock::time_point> ExecutionWatcher::watch(Runtime::Handle result) {
  const std::scoped_lock lock(mutex_);
  has_work_.notify_one();
  return pending_.emplace_back(std::move(result), std::promise<Clock::time_point>()).second.get_future();
}

void ExecutionWatcher::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return !pending_.empty(); })) {
    auto [result, end] = std::move(pending_.front());
    pending_.pop_front();
    lock.unlock();
    try {
      runtime_.wait(result);
      end.set_value(Clock::now());
    } catch (...) {
      end.set_exception(std::current_exception());
    }
    lock.lock();
  }
}

}  // namespace fulltilt::pjrt
