// Running a data set through one kind of step, an execution at a time.
#pragma once

#include "train/engine.h"
#include "train/pacer.h"

namespace fulltilt {

struct Execution {
  int64_t steps = 0;
  int64_t batch_size = 0;
  double seconds = 0;
  /// Each has a row for each step, and perhaps more rows that mean nothing.
  std::vector<Array> records;
  std::span<const std::string> log_names;

  /// One step's value of the log in `column`.
  float logged(int64_t step, size_t column) const {
    return records[0].values<float>()[(step * log_names.size()) + column];
  }
};

/// Means over examples, summed step by step so that they do not depend on where executions end.
struct LogSums {
  Logs totals;
  int64_t examples = 0;

  void add(const Execution& execution);
  Logs means() const;
};

struct RunnerOptions {
  std::optional<int64_t> batch_size{};
  bool shuffle = false;
  std::map<int64_t, double> class_weight{};
  /// No execution will be asked for with more steps.
  int64_t most_steps = INT64_MAX;
};

class Runner {
 public:
  Runner(Engine& engine, Task task, const Dataset& data, const RunnerOptions& options);

  std::optional<int64_t> steps_per_epoch() const { return feed_->steps_per_epoch(); }
  int64_t steps_per_execution() const { return pacer_.steps(); }

  void start(int64_t epoch = 0, int64_t steps_done = 0);
  /// Nothing at the end of the epoch.
  std::optional<Execution> execute(int64_t most_steps = INT64_MAX);

 private:
  BufferPtr on_device(size_t slot, const Array& array);

  Engine& engine_;
  Task task_;
  std::string data_name_;
  Pacer pacer_;
  std::unique_ptr<Feed> feed_;
  /// What is left of a chunk that had more steps than its program has room for.
  std::optional<Chunk> rest_;
  std::vector<std::pair<Array, BufferPtr>> uploads_;
};

/// One pass of a Runner whose task is to test.
Evaluation evaluate_pass(Runner& runner, const std::function<bool()>& interrupted = {});

}  // namespace fulltilt
