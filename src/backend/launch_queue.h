// A thread that hands executions to a device, so that launching one never blocks the caller.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

#include "backend/backend.h"

namespace fulltilt {

/// Wraps a back end whose `Executable::run` may block, as that of XLA's GPU plugin does. That back end must allow
/// uploads, downloads and compilation during a run. Executions start in the order of their launches.
///
/// If an execution fails to start, so do all that are launched before the error is reported, which happens at the first
/// wait for any of their results. The state results of a failed execution then stand for the state that it was given,
/// so no earlier step is lost.
class LaunchQueue final : public Backend {
 public:
  explicit LaunchQueue(std::unique_ptr<Backend> inner);
  LaunchQueue(const LaunchQueue&) = delete;
  LaunchQueue& operator=(const LaunchQueue&) = delete;
  ~LaunchQueue() override;

  /// Holds back the next execution until another is launched, its results are wanted, or the device is idle. On a GPU
  /// an upload waits for every execution that has been started, so it can overlap only an execution that starts after
  /// it.
  void hold_next();
  /// Waits until the execution that computes `result` has been handed to the device, and returns the time of that.
  Clock::time_point start_time(const Buffer& result);
  /// Waits until every execution has been handed over or has failed, and counts any failure as reported.
  void flush();

  DeviceInfo device() const override { return inner_->device(); }
  Replicas replicas() const override { return inner_->replicas(); }
  BufferPtr upload(const Array& array) override { return inner_->upload(array); }
  BufferPtr upload_each(std::span<const Array> arrays) override { return inner_->upload_each(arrays); }
  Array download(const Buffer& buffer) override;
  std::vector<Array> download_all(std::span<const BufferPtr> buffers) override;
  std::vector<Array> download_each(const Buffer& buffer) override;
  Array share(const BufferPtr& buffer, const TensorType& whole, bool is_sharded) override;
  void move_to_host(const BufferPtr& buffer) override { inner_->move_to_host(buffer); }
  BufferPtr place(const Array& deferred, bool is_sharded) override { return inner_->place(deferred, is_sharded); }
  std::vector<std::optional<bool>> are_finite(std::span<const Array> deferred) override {
    return inner_->are_finite(deferred);
  }
  void set_spare_bytes(uint64_t bytes) override { inner_->set_spare_bytes(bytes); }
  double parking_seconds() const override { return inner_->parking_seconds(); }
  std::unique_ptr<Executable> compile(const Program& program) override;
  DeviceTraits traits() const override { return inner_->traits(); }
  Program lowered(const Program& program) override { return inner_->lowered(program); }
  std::optional<Footprint> footprint(const Program& program) override { return inner_->footprint(program); }
  std::optional<double> peak_flops_per_second() override { return inner_->peak_flops_per_second(); }
  std::optional<double> bfloat16_speedup(ProductSize size) const override { return inner_->bfloat16_speedup(size); }
  bool is_asynchronous() const override { return true; }
  std::optional<Clock::time_point> wait_for(const Buffer& result) override;

 private:
  class QueuedExecutable;
  struct Result;
  struct Launch {
    /// Launches are numbered from 1.
    int64_t number = 0;
    Executable* executable = nullptr;
    size_t donated = 0;
    std::vector<BufferPtr> arguments{};
    std::optional<Trips> trips{};
    std::vector<std::shared_ptr<Result>> results{};
  };

  /// Returns the launch's number.
  int64_t submit(Launch launch);
  void wait_until_started(int64_t number);
  /// The wrapped back end's buffer behind a result. Null for an uploaded buffer, which is not wrapped.
  BufferPtr value_of(const Buffer& buffer);

  void work(const std::stop_token& stop);
  /// Runs the launch, unless `error` is set already. Returns the error that the launch ends with, if any.
  std::exception_ptr start(Launch launch, std::exception_ptr error);

  std::unique_ptr<Backend> inner_;
  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable has_started_;
  std::deque<Launch> queue_;
  // Numbers of launches: the latest of all, the latest that has started or failed, and the one that is kept back.
  int64_t submitted_ = 0;
  int64_t started_ = 0;
  int64_t held_ = 0;
  std::exception_ptr unreported_;
  /// A result of the latest execution. Only the queue's thread uses it.
  std::weak_ptr<Buffer> latest_;
  /// Declared last, so that the thread is joined before any member that it uses is destroyed.
  std::jthread thread_;
};

}  // namespace fulltilt
