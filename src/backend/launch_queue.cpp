#include "backend/launch_queue.h"

#include <future>

namespace fulltilt {
namespace {

/// Ignores a failure, which is reported to whoever asks for the execution's results.
void wait_ignoring_errors(Backend& backend, const Buffer& result) try {
  backend.wait_for(result);
} catch (const Error&) {
  return;
}

}  // namespace

/// A future for one result. The queue's thread fills in everything but the type and the number before it counts the
/// launch as started.
struct LaunchQueue::Result final : Buffer {
  explicit Result(TensorType of_type) : tensor_type(std::move(of_type)) {}
  const TensorType& type() const override { return tensor_type; }

  TensorType tensor_type;
  int64_t number = 0;
  BufferPtr value;
  std::exception_ptr error;
  Clock::time_point start;
  Clock::time_point returned;
};

class LaunchQueue::QueuedExecutable final : public Executable {
 public:
  QueuedExecutable(LaunchQueue& queue, const Program& program)
      : Executable(program), queue_(queue), inner_(queue.inner_->compile(program)), donated_(program.donated) {
    for (const Tensor& result : program.graph.results) result_types_.push_back(result.type());
  }
  QueuedExecutable(const QueuedExecutable&) = delete;
  QueuedExecutable& operator=(const QueuedExecutable&) = delete;
  ~QueuedExecutable() override { queue_.wait_until_started(last_number_); }

  std::optional<uint64_t> device_bytes() const override { return inner_->device_bytes(); }
  std::optional<CompiledStep> compiled_step() const override { return inner_->compiled_step(); }
  int64_t preferred_trips() const override { return inner_->preferred_trips(); }

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) override { return enqueue(arguments, {}); }
  std::vector<BufferPtr> execute_trips(std::span<const BufferPtr> arguments, const Trips& trips) override {
    return enqueue(arguments, trips);
  }

  std::vector<BufferPtr> enqueue(std::span<const BufferPtr> arguments, std::optional<Trips> trips) {
    Launch launch{0, inner_.get(), donated_, {arguments.begin(), arguments.end()}, std::move(trips)};
    for (const TensorType& type : result_types_) launch.results.push_back(std::make_shared<Result>(type));
    std::vector<BufferPtr> results(launch.results.begin(), launch.results.end());
    last_number_ = queue_.submit(std::move(launch));
    return results;
  }

  LaunchQueue& queue_;
  std::unique_ptr<Executable> inner_;
  size_t donated_;
  std::vector<TensorType> result_types_;
  int64_t last_number_ = 0;
};

LaunchQueue::LaunchQueue(std::unique_ptr<Backend> inner)
    : inner_(std::move(inner)), thread_([this](const std::stop_token& stop) { work(stop); }) {}

LaunchQueue::~LaunchQueue() {
  inner_->while_blocked([this] { thread_ = {}; });
}

void LaunchQueue::hold_next() {
  const std::scoped_lock lock(mutex_);
  held_ = submitted_ + 1;
}

Clock::time_point LaunchQueue::start_time(const Buffer& result) {
  const auto& own = dynamic_cast<const Result&>(result);
  wait_until_started(own.number);
  return own.start;
}

void LaunchQueue::flush() {
  // Only the caller's thread changes `submitted_`.
  wait_until_started(submitted_);
  const std::scoped_lock lock(mutex_);
  unreported_ = nullptr;
}

Array LaunchQueue::download(const Buffer& buffer) {
  const BufferPtr value = value_of(buffer);
  return inner_->download(value ? *value : buffer);
}

std::vector<Array> LaunchQueue::download_all(std::span<const BufferPtr> buffers) {
  std::vector<BufferPtr> values(buffers.begin(), buffers.end());
  for (BufferPtr& buffer : values) {
    if (BufferPtr value = value_of(*buffer)) buffer = std::move(value);
  }
  return inner_->download_all(values);
}

std::vector<Array> LaunchQueue::download_each(const Buffer& buffer) {
  const BufferPtr value = value_of(buffer);
  return inner_->download_each(value ? *value : buffer);
}

Array LaunchQueue::share(const BufferPtr& buffer, const TensorType& whole, bool is_sharded) {
  const BufferPtr value = value_of(*buffer);
  return inner_->share(value ? value : buffer, whole, is_sharded);
}

std::unique_ptr<Executable> LaunchQueue::compile(const Program& program) {
  return std::make_unique<QueuedExecutable>(*this, program);
}

std::optional<Clock::time_point> LaunchQueue::wait_for(const Buffer& result) {
  const BufferPtr value = value_of(result);
  const auto& own = dynamic_cast<const Result&>(result);
  if (own.error) std::rethrow_exception(own.error);
  return inner_->wait_for(*value).value_or(own.returned);
}

int64_t LaunchQueue::submit(Launch launch) {
  {
    const std::scoped_lock lock(mutex_);
    launch.number = ++submitted_;
    for (const std::shared_ptr<Result>& result : launch.results) result->number = launch.number;
    queue_.push_back(std::move(launch));
  }
  has_work_.notify_one();
  return submitted_;
}

void LaunchQueue::wait_until_started(int64_t number) {
  std::unique_lock lock(mutex_);
  if (held_ != 0 && held_ <= number) {
    held_ = 0;
    has_work_.notify_one();
  }
  if (started_ >= number) return;
  lock.unlock();
  inner_->while_blocked([&] {
    std::unique_lock own_lock(mutex_);
    has_started_.wait(own_lock, [&] { return started_ >= number; });
  });
}

BufferPtr LaunchQueue::value_of(const Buffer& buffer) {
  const auto* result = dynamic_cast<const Result*>(&buffer);
  if (result == nullptr) return nullptr;
  wait_until_started(result->number);
  if (!result->error) return result->value;
  std::unique_lock lock(mutex_);
  const bool is_unreported = result->error == unreported_;
  lock.unlock();
  if (is_unreported) flush();
  if (is_unreported || !result->value) std::rethrow_exception(result->error);
  return result->value;
}

void LaunchQueue::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [this] { return !queue_.empty(); })) {
    const int64_t number = queue_.front().number;
    const auto is_held = [this, number] { return held_ == number && submitted_ == number; };
    std::future<void> watcher;
    if (BufferPtr running = is_held() ? latest_.lock() : nullptr) {
      watcher = std::async(std::launch::async, [this, number, running = std::move(running)] {
        wait_ignoring_errors(*inner_, *running);
        const std::scoped_lock own_lock(mutex_);
        if (held_ == number) held_ = 0;
        has_work_.notify_one();
      });
      has_work_.wait(lock, [&] { return !is_held(); });
    }
    Launch launch = std::move(queue_.front());
    queue_.pop_front();
    std::exception_ptr error = unreported_;
    lock.unlock();
    error = start(std::move(launch), std::move(error));
    lock.lock();
    unreported_ = std::move(error);
    started_ = number;
    lock.unlock();
    has_started_.notify_all();
    watcher = {};
    lock.lock();
  }
}

std::exception_ptr LaunchQueue::start(Launch launch, std::exception_ptr error) {
  for (BufferPtr& argument : launch.arguments) {
    const auto result = std::dynamic_pointer_cast<Result>(argument);
    if (!result) continue;
    if (!result->value && !error) error = result->error;
    argument = result->value;
  }
  const Clock::time_point begin = Clock::now();
  std::vector<BufferPtr> values;
  try {
    if (!error) values = launch.executable->run(launch.arguments, launch.trips);
  } catch (...) {
    error = std::current_exception();
  }
  const Clock::time_point returned = Clock::now();
  latest_ = values.empty() ? nullptr : values.back();
  if (error) std::copy_n(launch.arguments.begin(), launch.donated, std::back_inserter(values));
  values.resize(launch.results.size());
  for (size_t i = 0; i < values.size(); ++i) {
    Result& result = *launch.results[i];
    result.value = std::move(values[i]);
    result.error = error;
    result.start = begin;
    result.returned = returned;
  }
  return error;
}

}  // namespace fulltilt
