#include "backend/local_replicas.h"

#include <cmath>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace fulltilt {
namespace {

/// Where the replicas wait for each other in a collective. It also limits how many run at a time: a replica gives up
/// its slot while it waits.
class Rendezvous {
 public:
  Rendezvous(int64_t count, int64_t max_running) : buffers_(count), free_slots_(max_running) {}

  /// Calls `body(replica)` on a thread for each replica, and rethrows the first error.
  void run(const std::function<void(int64_t)>& body) {
    const auto run_replica = [&](int64_t replica) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return free_slots_ > 0; });
      --free_slots_;
      lock.unlock();
      try {
        body(replica);
      } catch (...) {
        fail_with(std::current_exception());
      }
      lock.lock();
      ++free_slots_;
      changed_.notify_all();
    };
    arrived_ = 0;
    {
      std::vector<std::jthread> threads(buffers_.size());
      try {
        for (size_t i = 0; i < threads.size(); ++i) threads[i] = std::jthread(run_replica, i);
      } catch (const std::system_error&) {
        fail_with(std::current_exception());
      }
    }
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  using Buffers = std::vector<std::span<std::byte>>;

  /// The last to arrive calls `combine` with every replica's buffer.
  void arrive(int64_t replica, std::span<std::byte> buffer, const std::function<void(const Buffers&)>& combine) {
    std::unique_lock lock(mutex_);
    if (error_) std::rethrow_exception(error_);
    buffers_[replica] = buffer;
    if (++arrived_ == buffers_.size()) {
      combine(buffers_);
      arrived_ = 0;
      ++round_;
      changed_.notify_all();
      return;
    }
    ++free_slots_;
    changed_.notify_all();
    changed_.wait(lock, [&, round = round_] { return (round_ != round || error_) && free_slots_ > 0; });
    --free_slots_;
    if (error_) std::rethrow_exception(error_);
  }

 private:
  void fail_with(const std::exception_ptr& error) {
    const std::scoped_lock lock(mutex_);
    if (!error_) error_ = error;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Buffers buffers_;
  int64_t free_slots_;
  size_t arrived_ = 0;
  uint64_t round_ = 0;
  std::exception_ptr error_;
};

template <class T>
void fold_into(std::span<std::byte> totals, std::span<const std::byte> values, Op reduction) {
  auto* const total = reinterpret_cast<T*>(totals.data());
  const auto* const value = reinterpret_cast<const T*>(values.data());
  for (size_t i = 0; i < totals.size() / sizeof(T); ++i) {
    if (reduction == Op::ReduceSum) {
      // Signed integers are added as unsigned, so that overflow wraps round.
      using Sum = std::conditional_t<std::is_same_v<T, int32_t>, uint32_t, T>;
      total[i] = static_cast<Sum>(total[i]) + static_cast<Sum>(value[i]);
    } else if (std::isnan(value[i]) || (reduction == Op::ReduceMax ? value[i] > total[i] : value[i] < total[i])) {
      total[i] = value[i];
    }
  }
}

class LocalExchange final : public Exchange {
 public:
  LocalExchange(Rendezvous& rendezvous, Replicas own) : rendezvous_(rendezvous), own_(own) {}

  Replicas replicas() const override { return own_; }

  void reduce(std::span<std::byte> values, DType dtype, Op reduction) override {
    const auto fold = dtype == DType::float32  ? fold_into<float>
                      : dtype == DType::int32  ? fold_into<int32_t>
                      : dtype == DType::uint32 ? fold_into<uint32_t>
                                               : fold_into<uint8_t>;
    rendezvous_.arrive(own_.first, values, [&](const Rendezvous::Buffers& all) {
      for (size_t i = 1; i < all.size(); ++i) fold(all[0], all[i], reduction);
      for (size_t i = 1; i < all.size(); ++i) std::ranges::copy(all[0], all[i].begin());
    });
  }

  void gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    const auto part = [&](std::span<std::byte> buffer, size_t i) { return buffer.subspan(i * own.size(), own.size()); };
    std::ranges::copy(own, part(all, own_.first).begin());
    rendezvous_.arrive(own_.first, all, [&](const Rendezvous::Buffers& each) {
      for (size_t i = 1; i < each.size(); ++i) std::ranges::copy(part(each[i], i), part(each[0], i).begin());
      for (size_t i = 1; i < each.size(); ++i) std::ranges::copy(each[0], each[i].begin());
    });
  }

 private:
  Rendezvous& rendezvous_;
  Replicas own_;
};

struct ReplicatedBuffer final : Buffer {
  const TensorType& type() const override { return each[0]->type(); }

  std::vector<BufferPtr> each;
};

class ReplicatedExecutable final : public Executable {
 public:
  ReplicatedExecutable(const Program& program, const std::vector<std::unique_ptr<Backend>>& backends,
                       Rendezvous& rendezvous)
      : Executable(program), rendezvous_(rendezvous) {
    for (const auto& backend : backends) each_.push_back(backend->compile(program));
  }

 private:
  std::vector<BufferPtr> execute(std::span<const BufferPtr> arguments) override { return run_each(arguments, {}); }
  std::vector<BufferPtr> execute_trips(std::span<const BufferPtr> arguments, const Trips& trips) override {
    return run_each(arguments, trips);
  }

  std::vector<BufferPtr> run_each(std::span<const BufferPtr> arguments, const std::optional<Trips>& trips) {
    std::vector<std::vector<BufferPtr>> by_replica(each_.size());
    rendezvous_.run([&](int64_t replica) {
      std::vector<BufferPtr> own;
      own.reserve(arguments.size());
      for (const BufferPtr& argument : arguments)
        own.push_back(dynamic_cast<ReplicatedBuffer&>(*argument).each[replica]);
      by_replica[replica] = each_[replica]->run(own, trips);
    });
    std::vector<BufferPtr> results;
    for (size_t i = 0; i < by_replica[0].size(); ++i) {
      const auto result = std::make_shared<ReplicatedBuffer>();
      for (const std::vector<BufferPtr>& own : by_replica) result->each.push_back(own[i]);
      results.push_back(result);
    }
    return results;
  }

  Rendezvous& rendezvous_;
  std::vector<std::unique_ptr<Executable>> each_;
};

class LocalReplicas final : public Backend {
 public:
  LocalReplicas(int64_t count, int64_t max_running,
                const std::function<std::unique_ptr<Backend>(ExchangePtr)>& make_replica)
      : rendezvous_(count, max_running),
        share_of_time_(std::min(static_cast<double>(max_running) / static_cast<double>(count), 1.0)) {
    for (int64_t i = 0; i < count; ++i)
      each_.push_back(make_replica(std::make_shared<LocalExchange>(rendezvous_, Replicas{count, i})));
  }

  DeviceInfo device() const override { return each_[0]->device(); }
  DeviceTraits traits() const override { return each_[0]->traits(); }
  Replicas replicas() const override { return {std::ssize(each_), 0, std::ssize(each_)}; }
  BufferPtr upload(const Array& array) override { return upload_each(std::vector(each_.size(), array)); }
  BufferPtr upload_each(std::span<const Array> arrays) override {
    const auto buffer = std::make_shared<ReplicatedBuffer>();
    for (size_t i = 0; i < each_.size(); ++i) buffer->each.push_back(each_[i]->upload(arrays[i]));
    return buffer;
  }
  Array download(const Buffer& buffer) override {
    return each_[0]->download(*dynamic_cast<const ReplicatedBuffer&>(buffer).each[0]);
  }
  std::vector<Array> download_each(const Buffer& buffer) override {
    std::vector<Array> arrays;
    for (const BufferPtr& copy : dynamic_cast<const ReplicatedBuffer&>(buffer).each)
      arrays.push_back(each_[arrays.size()]->download(*copy));
    return arrays;
  }
  std::unique_ptr<Executable> compile(const Program& program) override {
    return std::make_unique<ReplicatedExecutable>(program, each_, rendezvous_);
  }
  void begin_call(uint64_t most_kept_bytes) override {
    for (const auto& backend : each_) backend->begin_call(most_kept_bytes / each_.size());
  }
  std::optional<Footprint> footprint(const Program& program) override { return each_[0]->footprint(program); }
  std::optional<double> peak_flops_per_second() override {
    const std::optional<double> peak = each_[0]->peak_flops_per_second();
    return peak ? std::optional(*peak * share_of_time_) : peak;
  }
  std::optional<double> bfloat16_speedup(ProductSize size) const override { return each_[0]->bfloat16_speedup(size); }
  void time_layers(LayerTimes* times) override { each_[0]->time_layers(times); }

 private:
  Rendezvous rendezvous_;
  double share_of_time_;
  std::vector<std::unique_ptr<Backend>> each_;
};

}  // namespace

std::unique_ptr<Backend> make_local_replicas(int64_t count, int64_t max_running,
                                             const std::function<std::unique_ptr<Backend>(ExchangePtr)>& make_replica) {
  return std::make_unique<LocalReplicas>(count, max_running, make_replica);
}

}  // namespace fulltilt
