#include "train/runner.h"

#include "core/check.h"
#include "core/integers.h"
#include "data/values.h"
#include "nn/augmentation/augment.h"
#include "nn/schedules.h"
#include "step/step_tracer.h"
#include "store/run_settings.h"
#include "train/host_state.h"

namespace fulltilt {
namespace {

/// A model with more state has epochs so long that the pause between them costs next to nothing.
constexpr uint64_t most_speculative_state_bytes = uint64_t{16} << 20;

void require_view(Task task, const Augmentation& augmentation, int64_t number) {
  if (task != Task::predict) fail("only predict takes a view: data for evaluation or validation is never augmented");
  if (number < 0 || number > INT32_MAX) fail("a view's number must be from 0 to 2^31 - 1, not {}", number);
  if (geometric_part(augmentation) != augmentation) {
    fail("a view can only flip, rotate, shear, zoom, shift and crop, but '{}' does more", to_string(augmentation));
  }
}

/// What every rank must have alike in order to run a pass together.
std::map<std::string, std::string> pass_settings(const TrainerConfig& trainer, Task task, const Dataset& data,
                                                 const BatchOptions& options) {
  std::map<std::string, std::string> facts{
      {"model or its layers' names",
       trainer.model().contents().is_python_code() ? "exported" : describe_model(trainer.model())},
      // Hosts take the first one's weights instead.
      {"weights", has_joined_hosts() ? "" : describe_weights(trainer.model())},
      {"data", describe_data(data)},
      {"batch size", std::to_string(feed_batch_size(trainer, task, data, options).value_or(0))},
      {"seed", std::to_string(trainer.options().seed)},
      {"precision", to_string(trainer.device().precision)},
      {"augmentation", to_string(options.augmentation)}};
  for (const WeightInfo& weight : trainer.model().weights()) facts["frozen layers"] += weight.trainable ? '-' : 'f';
  if (task != Task::predict) facts.merge(score_settings(trainer));
  return facts;
}

}  // namespace

Runner::Runner(TrainerParts& parts, Task task, const Dataset& data, const BatchOptions& options)
    : parts_(parts),
      config_(parts.config()),
      queue_(dynamic_cast<LaunchQueue*>(&parts.backend())),
      task_(task),
      data_name_(data.name()),
      augmentation_(options.augmentation),
      view_(options.view.value_or(0)),
      pacer_(config_.steps_per_execution(), config_.options().longest_execution_seconds),
      is_staged_(data.is_stream() || data.selection() ||
                 parts.planner().adopted().remedies.staging_limit != UINT64_MAX),
      is_stream_(data.is_stream()) {
  config_.require_settings(task);
  validate(augmentation_);
  if (options.view) require_view(task, augmentation_, view_);
  parts.ranks().require_agreement([&] { return pass_settings(config_, task, data, options); });
  feed_ = open_feed(config_, task, data, options, parts.planner().adopted().remedies.staging_limit);
}

Runner::~Runner() {
  // No later call should be told of a failure of what was abandoned here.
  if (queue_ != nullptr && (!launches_.empty() || is_speculating())) queue_->flush();
  parts_.inputs().forget_borrowed(task_);
}

bool Runner::has_next() {
  if (has_started_ahead_) return false;
  if (chunk_) return true;
  const auto span = is_staged_ ? parts_.timeline().span(Activity::input) : std::nullopt;
  return feed_->has_next();
}

uint64_t Runner::next_batch_bytes() const {
  if (chunk_) return 0;
  const Chunk chunk = feed_->outline().chunk;
  return byte_size(chunk.source) / chunk.most_steps;
}

void Runner::start(const EpochStart& start) {
  launches_.clear();
  fault_in_stream_.clear();
  has_had_finite_loss_ = false;
  examples_launched_ = 0;
  has_earlier_steps_ = start.steps_done > 0;
  has_started_ahead_ = false;
  if (std::exchange(start_ahead_, std::nullopt) == start) return;
  drop_speculation();
  chunk_.reset();
  feed_->start(start);
}

void Runner::start_ahead(const EpochStart& start) {
  drop_speculation();
  chunk_.reset();
  feed_->start(start);
  has_started_ahead_ = true;
  start_ahead_ = start;
}

void Runner::launch_ahead(int64_t most_steps, uint64_t spare_bytes) {
  // Whether a speculation holds may differ between ranks, whose collectives must match.
  if (!start_ahead_ || parts_.ranks().has_others()) return;
  try {
    speculate(most_steps, spare_bytes);
  } catch (const Error&) {
    // A bad example, say. The epoch before must end and be saved first, so `start` begins anew and meets it again.
    start_ahead_.reset();
  }
}

void Runner::speculate(int64_t most_steps, uint64_t spare_bytes) {
  const CompiledLoop* loop = compile_next(most_steps);
  if (loop == nullptr) return;
  std::vector<BufferPtr> arguments = arguments_for(*loop, chunk_.value());
  const std::span<BufferPtr> state = std::span(arguments).first(loop->donated);
  std::vector<TensorType> types;
  uint64_t bytes = 0;
  for (const BufferPtr& buffer : state) bytes += byte_size(types.emplace_back(buffer->type()));
  // The state after each of the last two epochs may be kept beside the copy.
  const uint64_t room = spare_bytes / 3;
  // A fixed number of steps may take any time, all of which a wrong speculation would waste.
  if (config_.steps_per_execution() != automatic || bytes > std::min(room, most_speculative_state_bytes)) return;
  Executable* copier = state.empty() ? nullptr : &parts_.programs().copier(types, [this] { wait_for_device(); });
  speculation_ = Speculation{loop, arguments, parts_.programs().compile_seconds(), std::nullopt};
  if (!was_last_speculation_valid_) return;
  if (copier != nullptr) std::ranges::copy(copier->run(state), state.begin());
  const int64_t steps = std::min({chunk_->steps, loop->capacity, most_steps, pacer_.steps()});
  speculation_->launch = run(*loop, std::move(arguments), steps);
}

std::optional<Runner::Launch> Runner::take_speculation(const CompiledLoop& loop,
                                                       const std::vector<BufferPtr>& arguments, int64_t most_steps) {
  if (!speculation_) return std::nullopt;
  // Any change to the state gives it a new buffer.
  was_last_speculation_valid_ = speculation_->loop == &loop && speculation_->arguments == arguments;
  std::optional<Launch> launch;
  if (was_last_speculation_valid_ && is_speculating() && speculation_->launch->execution.steps <= most_steps &&
      speculation_->compile_seconds == parts_.programs().compile_seconds())
    launch.swap(speculation_->launch);
  drop_speculation();
  return launch;
}

void Runner::drop_speculation() {
  const std::optional<Speculation> dropped = std::exchange(speculation_, std::nullopt);
  // A dropped execution's time counts as idle.
  if (dropped && dropped->launch) last_end_ = parts_.backend().wait_for(*dropped->launch->tables[0]).value();
}

/// Called before compiling. Compile time is taken off the run's clock, and so would any execution that overlapped it.
void Runner::wait_for_device() {
  if (!launches_.empty()) parts_.backend().wait_for(*launches_.back().tables[0]);
}

int64_t Runner::steps_to_stage(int64_t most_steps) const {
  const int64_t paced = pacer_.steps();
  if (!is_stream_ || !parts_.backend().is_asynchronous() || config_.steps_per_execution() != automatic)
    return std::min(most_steps, paced);
  // An idle device waits for as long as a chunk takes to read, so the first is short, and each later one twice as long.
  return std::min({most_steps, paced, launches_.empty() ? ceil_div(paced, 8) : 2 * launches_.back().execution.steps});
}

const CompiledLoop* Runner::compile_next(int64_t most_steps) {
  if (!chunk_) {
    const auto span = is_staged_ ? parts_.timeline().span(Activity::input) : std::nullopt;
    // A stream's feed alternates between two buffers, and would have to copy one that is still shared.
    if (launches_.size() > 1) launches_[launches_.size() - 2].batches.clear();
    chunk_ = feed_->next(steps_to_stage(most_steps));
  }
  if (!chunk_) return nullptr;
  const Chunk& chunk = *chunk_;
  ExecutionConfig config = parts_.planner().adopted();
  // A training stream's batches may have any size, and each is accumulated in the same number of parts.
  if (is_stream_ && task_ == Task::train) config.batch_size = chunk.batch_size;
  const ProgramRequest request{task_, chunk, augmentation_, step_variant(task_, config, config_.device().replicas)};
  return in_context(config_.blamed_for_tracing(data_name_),
                    [&] { return &parts_.programs().compiled(request, [this] { wait_for_device(); }); });
}

int64_t Runner::launch(int64_t most_steps) {
  const CompiledLoop* next = compile_next(most_steps);
  if (next == nullptr) return 0;
  const CompiledLoop& loop = *next;
  Chunk& chunk = chunk_.value();
  if (examples_launched_ == 0) take_first_hosts_variables(parts_);
  pacer_.prefer_multiples_of(loop.executable->preferred_trips());
  // Each rank paces itself by its own clock, but they must stop at the same steps.
  const int64_t own_steps = std::min({chunk.steps, loop.capacity, most_steps, pacer_.steps()});
  const int64_t agreed = parts_.ranks().min("steps", own_steps);
  exchanged_bytes_ = std::max(exchanged_bytes_, loop.exchanged_bytes_per_step);
  if (queue_ != nullptr && is_staged()) {
    most_in_flight_ = blocks_on_device(chunk) - 1;
    if (is_stream_ && byte_size(chunk.source) * config_.replicas().local > staging_bytes) pacer_.lengthen();
  }

  std::vector<BufferPtr> arguments = arguments_for(loop, chunk);
  const bool was_speculating = is_speculating();
  std::optional<Launch> speculative = take_speculation(loop, arguments, most_steps);
  const auto donated = std::span(loop.state).first(loop.donated);
  if (was_speculating && speculation_observer_) speculation_observer_(speculative ? donated : donated.first(0));
  // The next block's upload is to go before this execution, and so run beside it.
  if (!speculative && most_in_flight_ > 1) queue_->hold_next();
  Launch& launch =
      launches_.emplace_back(speculative ? std::move(*speculative) : run(loop, std::move(arguments), agreed));
  const int64_t steps = launch.execution.steps;
  parts_.state().take_results(task_, donated, launch.state);
  if (is_stream_) {
    const int64_t rows = share_size(chunk.batch_size, config_.replicas().count);
    for (const Examples& shard : join({chunk.source}, chunk.other_shards)) {
      for (const Array& array : all_arrays(shard))
        launch.batches.push_back(array.row_range(chunk.first / chunk.batch_size * rows, steps * rows));
    }
  }

  examples_launched_ += steps * chunk.batch_size;
  chunk.first += steps * chunk.batch_size;
  chunk.steps -= steps;
  if (!chunk.step_lengths.empty())
    chunk.step_lengths.erase(chunk.step_lengths.begin(), chunk.step_lengths.begin() + steps);
  if (chunk.steps == 0) chunk_.reset();
  return steps;
}

Runner::Launch Runner::run(const CompiledLoop& loop, std::vector<BufferPtr> arguments, int64_t steps) {
  const Chunk& chunk = chunk_.value();
  {
    const auto span = transfer_span();
    arguments.push_back(parts_.backend().upload(range_argument(chunk, steps)));
  }
  const Clock::time_point start = Clock::now();
  const std::vector<BufferPtr> results = loop.executable->run(arguments, trips_of(chunk, steps));
  const auto tables = results.begin() + static_cast<int64_t>(loop.donated);
  return {{.steps = steps, .batch_size = chunk.batch_size, .logs = loop.logs},
          std::min(loop.capacity, chunk.most_steps),
          {results.begin(), tables},
          {tables, results.end()},
          start,
          Clock::now()};
}

std::optional<Execution> Runner::collect(Wait wait) {
  Backend& backend = parts_.backend();
  const size_t left_running = wait == Wait::not_for_the_last && backend.is_asynchronous() ? most_in_flight_ : 0;
  if (launches_.size() <= left_running) return std::nullopt;
  Launch launch = std::move(launches_.front());
  launches_.pop_front();
  const Clock::time_point end = backend.wait_for(*launch.tables[0]).value_or(launch.returned);
  const Clock::time_point start = queue_ != nullptr ? queue_->start_time(*launch.tables[0]) : launch.start;
  const Clock::time_point begin = std::min(std::max(start, last_end_), end);
  last_end_ = end;
  Execution& execution = launch.execution;
  execution.seconds = std::chrono::duration<double>(end - begin).count();
  pacer_.observe(execution.steps, execution.seconds, launch.capacity);
  parts_.timeline().add_execution(begin, end, execution.steps);
  const auto span = transfer_span();
  execution.tables = backend.download_all(launch.tables);
  if (is_stream_ && fault_in_stream_.empty()) look_for_fault_in_stream(launch);
  return execution;
}

void Runner::look_for_fault_in_stream(const Launch& launch) {
  const Execution& execution = launch.execution;
  const auto loss = std::ranges::find(execution.logs, "loss", &LogColumn::name);
  if (loss == execution.logs.end()) return;
  int64_t step = 0;
  while (step < execution.steps && std::isfinite(execution.logged(step, loss->first))) ++step;
  has_had_finite_loss_ = has_had_finite_loss_ || step > 0;
  if (step == execution.steps) return;
  const auto is_to_blame = [&](const Array& array) {
    return first_non_finite(array.row_range(0, array.shape()[0] / execution.steps * (step + 1))).has_value();
  };
  if (std::ranges::any_of(launch.batches, is_to_blame)) {
    fault_in_stream_ = fmt::format("a batch of {} holds a NaN or an infinity; fill in or drop such values", data_name_);
  } else if (launch.batches.empty() && task_ == Task::test && has_had_finite_loss_) {
    // The batch is gone, but the same weights did well on those before it.
    fault_in_stream_ =
        fmt::format("a batch of {} likely holds a NaN or an infinity; fill in or drop such values", data_name_);
  }
}

std::optional<Timeline::Span> Runner::transfer_span() const {
  return config_.traits().is_host ? std::nullopt : parts_.timeline().span(Activity::transfer);
}

BufferPtr Runner::named_argument(const StateArgument& argument, const Chunk& chunk) {
  const std::string& name = argument.name;
  if (name == replica_name) return parts_.inputs().replica_numbers();
  if (name == target_scaling_name) return parts_.inputs().named(name, chunk.target_scaling.value());
  if (name == schedule_length_name)
    return parts_.inputs().named(name, schedule_length(config_.settings().optimizer.value().schedule.value()));
  if (name == begins_pass_name) {
    // Each value keeps a buffer of its own, as a speculative execution counts only if its buffers are still the same.
    const bool begins = has_started_ahead_ || (examples_launched_ == 0 && !has_earlier_steps_);
    return parts_.inputs().named(fmt::format("{}={}", name, begins), Array::scalar(begins));
  }
  if (name == view_name) {
    const std::vector view{static_cast<uint32_t>(view_), static_cast<uint32_t>(examples_launched_)};
    return parts_.inputs().named(name, Array(argument.type.shape, view));
  }
  return parts_.state().buffer(argument);
}

std::vector<BufferPtr> Runner::arguments_for(const CompiledLoop& loop, const Chunk& chunk) {
  const auto span = transfer_span();
  std::vector<BufferPtr> arguments;
  arguments.reserve(loop.state.size());
  for (const StateArgument& argument : loop.state) arguments.push_back(named_argument(argument, chunk));
  size_t position = 0;
  for (const std::vector<Array>& each : chunk_arguments(chunk))
    arguments.push_back(parts_.inputs().data(task_, position++, each));
  return arguments;
}

}  // namespace fulltilt
