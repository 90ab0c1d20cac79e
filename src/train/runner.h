// Running a data set through one kind of step, an execution at a time.
#pragma once

#include <deque>

#include "backend/launch_queue.h"
#include "step/step_feed.h"
#include "train/pacer.h"
#include "train/trainer_parts.h"

namespace fulltilt {

/// On a device that works on by itself, the host stays one execution ahead: it stages and launches the next while
/// this one runs, and only then reads this one's results. With large blocks it stays two ahead; see `blocks_on_device`.
class Runner {
 public:
  Runner(TrainerParts& parts, Task task, const Dataset& data, const BatchOptions& options);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  const TrainerConfig& config() const { return config_; }
  TimelineRecorder& timeline() const { return parts_.timeline(); }
  Task task() const { return task_; }
  const std::string& data_name() const { return data_name_; }

  std::optional<int64_t> steps_per_epoch() const { return feed_->steps_per_epoch(); }
  int64_t steps_per_execution() const { return pacer_.steps(); }
  int64_t exchanged_bytes_per_step() const { return exchanged_bytes_; }

  void start(const EpochStart& start = {});
  bool has_next();
  Feed& feed() { return *feed_; }
  /// The bytes of a stream's next batch, or 0 if that is part of a chunk that has already begun.
  uint64_t next_batch_bytes() const;
  /// Readies the program that `launch` will run, without running it. Null at the end of the epoch.
  const CompiledLoop* compile_next(int64_t most_steps);
  /// Starts an execution, and returns how many steps it has: 0 at the end of the epoch.
  int64_t launch(int64_t most_steps = INT64_MAX);

  enum class Wait : uint8_t { for_all, not_for_the_last };
  /// Waits for the oldest execution in flight, and returns its results. Empty if there is none to wait for. With
  /// `not_for_the_last`, a device that works on by itself is left the newest executions.
  std::optional<Execution> collect(Wait wait);

  /// A message if the data is a stream, and one of its batches is why a loss of this epoch was not finite.
  /// A stream cannot be searched afterwards, as `describe_non_finite` searches other data.
  const std::string& fault_in_stream() const { return fault_in_stream_; }

  /// Whether the next epoch can be begun while this one runs. A stream's cannot, as reading it cannot be undone.
  bool can_start_ahead() const { return !is_stream_ && parts_.backend().is_asynchronous(); }
  /// Whether each block takes more of the device's memory, until its executions have been collected.
  bool is_staged() const { return is_staged_; }
  /// Readies the order and the input of the epoch that `start` will likely be asked for next. The current epoch must
  /// have been launched to its end. Until `start` is called, the runner has no next batch.
  void start_ahead(const EpochStart& start);
  /// Uploads the first chunk of the epoch that `start_ahead` readied. If the state is small and a copy of it fits in
  /// `spare_bytes`, it also runs the first execution on that copy. `launch` takes over this speculative execution if
  /// nothing has changed the state by then, and otherwise drops it.
  void launch_ahead(int64_t most_steps, uint64_t spare_bytes);
  bool is_speculating() const { return speculation_ && speculation_->launch; }
  /// `launch` calls `observer` as it takes over or drops a speculative execution, while the state is still the last
  /// epoch's. It passes the variables whose buffers stay intact because the execution ran on copies, or none.
  void observe_speculations(std::function<void(std::span<const StateArgument>)> observer) {
    speculation_observer_ = std::move(observer);
  }
  /// Waits for any speculative execution, and discards it.
  void drop_speculation();
  /// Notes that the device was busy with the executions collected from `other`, so that their time is not counted
  /// in this runner's next execution.
  void start_timing_after(const Runner& other) { last_end_ = std::max(last_end_, other.last_end_); }
  /// When the latest execution that was collected ended.
  Clock::time_point last_end() const { return last_end_; }

 private:
  struct Launch {
    Execution execution;
    int64_t capacity;
    std::vector<BufferPtr> state;
    std::vector<BufferPtr> tables;
    Clock::time_point start;
    Clock::time_point returned;
    /// A stream's batches, from the first step's on, until the feed needs their buffers again.
    std::vector<Array> batches{};
  };
  struct Speculation {
    const CompiledLoop* loop;
    /// The arguments that `launch` must find for the speculation to count, with the state in place of its copy.
    std::vector<BufferPtr> arguments;
    double compile_seconds;
    /// Empty if the last speculation was wrong. This one then runs nothing, and only finds out if it would have
    /// counted.
    std::optional<Launch> launch;
  };

  void wait_for_device();
  void look_for_fault_in_stream(const Launch& launch);
  int64_t steps_to_stage(int64_t most_steps) const;
  /// Runs the first `steps` of the current chunk, without moving on in it or changing the state.
  Launch run(const CompiledLoop& loop, std::vector<BufferPtr> arguments, int64_t steps);
  void speculate(int64_t most_steps, uint64_t spare_bytes);
  std::optional<Launch> take_speculation(const CompiledLoop& loop, const std::vector<BufferPtr>& arguments,
                                         int64_t most_steps);

  /// Empty where the host is the device, and so has nothing to transfer.
  std::optional<Timeline::Span> transfer_span() const;
  BufferPtr named_argument(const StateArgument& argument, const Chunk& chunk);
  /// The program's arguments, except the last: the range of steps.
  std::vector<BufferPtr> arguments_for(const CompiledLoop& loop, const Chunk& chunk);

  TrainerParts& parts_;
  const TrainerConfig& config_;
  /// The back end, if it launches from a thread of its own. Otherwise null.
  LaunchQueue* queue_;
  Task task_;
  std::string data_name_;
  std::string fault_in_stream_;
  bool has_had_finite_loss_ = false;
  Augmentation augmentation_;
  int64_t view_;
  int64_t examples_launched_ = 0;
  /// Whether the epoch was taken up in its middle, by a run that resumes.
  bool has_earlier_steps_ = false;
  int64_t exchanged_bytes_ = 0;
  Pacer pacer_;
  /// Only staged input is timed. Arrays are never waited for, and reading the clock would show in the smallest steps.
  bool is_staged_;
  bool is_stream_;
  std::unique_ptr<Feed> feed_;
  /// The steps of the current chunk that have not been launched yet.
  std::optional<Chunk> chunk_;
  std::deque<Launch> launches_;
  /// How many launches `collect` may leave running.
  size_t most_in_flight_ = 1;
  Clock::time_point last_end_;
  bool has_started_ahead_ = false;
  /// The epoch that the feed was started ahead for, unless the feed has failed since.
  std::optional<EpochStart> start_ahead_;
  std::optional<Speculation> speculation_;
  bool was_last_speculation_valid_ = true;
  std::function<void(std::span<const StateArgument>)> speculation_observer_;
};

}  // namespace fulltilt
