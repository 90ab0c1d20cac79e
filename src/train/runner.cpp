#include "train/runner.h"

#include "core/check.h"
#include "core/stopwatch.h"
#include "data/values.h"
#include "train/preparation.h"

namespace fulltilt {

void LogSums::add(const Execution& execution) {
  for (size_t column = 0; column < execution.log_names.size(); ++column) {
    double& total = totals[execution.log_names[column]];
    for (int64_t step = 0; step < execution.steps; ++step) {
      total += static_cast<double>(execution.batch_size) * execution.logged(step, column);
    }
  }
  examples += execution.steps * execution.batch_size;
}

Logs LogSums::means() const {
  Logs logs = totals;
  for (auto& entry : logs) entry.second /= static_cast<double>(examples);
  return logs;
}

Runner::Runner(Engine& engine, Task task, const Dataset& data, const RunnerOptions& options)
    : engine_(engine), task_(task), data_name_(data.name()), pacer_(engine.steps_per_execution()) {
  engine.require_settings(task);
  feed_ = make_feed(data, {options.batch_size, options.shuffle ? std::optional(engine.options().seed) : std::nullopt,
                           std::min(pacer_.most_steps(), options.most_steps),
                           engine.steps_per_execution() == automatic ? staging_bytes : SIZE_MAX,
                           Preparation(engine, task, options.class_weight)});
}

void Runner::start(int64_t epoch, int64_t steps_done) {
  rest_.reset();
  feed_->start(epoch, steps_done);
}

std::optional<Execution> Runner::execute(int64_t most_steps) {
  const int64_t wanted = std::min(most_steps, pacer_.steps());
  if (!rest_) rest_ = feed_->next(wanted);
  if (!rest_) return std::nullopt;
  Chunk& chunk = *rest_;
  const CompiledLoop& loop =
      in_context(data_name_, [&]() -> const CompiledLoop& { return engine_.compiled(task_, chunk); });
  Execution execution{.steps = std::min({chunk.steps, loop.capacity, wanted}),
                      .batch_size = chunk.batch_size,
                      .log_names = loop.log_names};

  Backend& backend = engine_.backend();
  DeviceState& state = engine_.state();
  state.follow_model();
  std::vector<BufferPtr> arguments;
  for (const auto& [name, type] : loop.state) arguments.push_back(state.buffer(name, type));
  size_t slot = 0;
  for (const Array& array : all_arrays(chunk.source)) arguments.push_back(on_device(slot++, array));
  arguments.push_back(on_device(slot, chunk.order));
  for (const int64_t number : {chunk.first, execution.steps})
    arguments.push_back(backend.upload(Array::scalar(static_cast<int32_t>(number))));

  const Stopwatch stopwatch;
  const std::vector<BufferPtr> results = loop.executable->run(arguments);
  for (size_t i = 0; i < loop.donated; ++i) state.buffer(loop.state[i].first, loop.state[i].second) = results[i];
  if (task_ == Task::train) state.lead_model(engine_.settings());
  for (size_t i = loop.donated; i < results.size(); ++i) execution.records.push_back(backend.download(*results[i]));
  execution.seconds = stopwatch.seconds();
  pacer_.observe(execution.steps, execution.seconds, loop.capacity);

  chunk.first += execution.steps * chunk.batch_size;
  chunk.steps -= execution.steps;
  if (chunk.steps == 0) rest_.reset();
  return execution;
}

BufferPtr Runner::on_device(size_t slot, const Array& array) {
  if (slot >= uploads_.size()) uploads_.resize(slot + 1);
  auto& [uploaded, buffer] = uploads_[slot];
  if (uploaded.bytes().data() != array.bytes().data() || uploaded.type() != array.type()) {
    buffer = engine_.backend().upload(array);
    uploaded = array;
  }
  return buffer;
}

Evaluation evaluate_pass(Runner& runner, const std::function<bool()>& interrupted) {
  LogSums sums;
  runner.start();
  while (const std::optional<Execution> execution = runner.execute()) {
    sums.add(*execution);
    if (interrupted && interrupted()) break;
  }
  if (sums.examples == 0) fail("the stream to evaluate gave no batches; each pass must start it afresh");
  return {sums.means(), sums.examples};
}

}  // namespace fulltilt
