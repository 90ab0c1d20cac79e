#include "data/prefetcher.h"

namespace fulltilt {

Prefetcher::Prefetcher(int64_t threads) : threads_(threads) {
  for (std::jthread& thread : threads_) thread = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

Prefetcher::~Prefetcher() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

void Prefetcher::submit(const std::shared_ptr<Job>& job) {
  const std::scoped_lock lock(mutex_);
  queue_.push_back(job);
  has_work_.notify_all();
}

void Prefetcher::wait_for(const Job& job) {
  std::unique_lock lock(mutex_);
  has_ended_.wait(lock, [&] { return job.ended_ == job.tasks_; });
  if (job.error_) std::rethrow_exception(job.error_);
}

void Prefetcher::cancel(Job& job) {
  std::unique_lock lock(mutex_);
  job.tasks_ = job.started_;
  has_ended_.wait(lock, [&] { return job.ended_ == job.tasks_; });
}

void Prefetcher::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const std::shared_ptr<Job> job = queue_.front();
    if (job->started_ == job->tasks_) {
      queue_.pop_front();
      continue;
    }
    const int64_t task = job->started_++;
    std::exception_ptr error;
    lock.unlock();
    try {
      job->run_(task);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (error && task < job->failed_task_) {
      job->failed_task_ = task;
      job->error_ = error;
      job->tasks_ = job->started_;
    }
    if (++job->ended_ == job->tasks_) has_ended_.notify_all();
  }
}

}  // namespace fulltilt
