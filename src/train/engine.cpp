#include "train/engine.h"

#include "backend/reference/reference_backend.h"
#include "core/check.h"
#include "core/stopwatch.h"
#include "data/values.h"

#include "nn/optimizer_rules.h"
#include "train/pacer.h"
#include "train/step_tracer.h"

namespace fulltilt {

Engine::Engine(Model model, TrainerOptions options, std::unique_ptr<Backend> backend)
    : model_(std::move(model)),
      options_(std::move(options)),
      settings_(model_.settings()),
      unsupported_(model_.contents().unsupported),
      backend_(std::move(backend)),
      state_(*backend_, model_.contents(), options_.optimizer ? std::nullopt : settings_.optimizer) {
  const auto replace = [](auto& setting, const auto& given, std::string& unsupported) {
    setting = given;
    unsupported.clear();
  };
  if (options_.optimizer) replace(settings_.optimizer, options_.optimizer, unsupported_.optimizer);
  if (options_.loss) replace(settings_.loss, options_.loss, unsupported_.loss);
  if (options_.metrics) replace(settings_.metrics, *options_.metrics, unsupported_.metrics);
  settings_.steps_per_execution = options_.hardware.steps_per_execution.value_or(settings_.steps_per_execution);
  if (steps_per_execution() < 0 || steps_per_execution() > most_steps_per_execution) {
    fail("steps per execution must be from 1 to {}, or automatic, not {}", most_steps_per_execution,
         steps_per_execution());
  }
  for (const Metric& metric : settings_.metrics) {
    if (!metric.score) fail("the metric '{}' has no function", metric.name);
  }

  optimizer_ = settings_.optimizer;
  if (!optimizer_) return;
  validate(*optimizer_);
  state_.set(iterations_name, Array::scalar<int32_t>(0));
  set_learning_rate(optimizer_->learning_rate);
  const std::vector seed{static_cast<uint32_t>(options_.seed), static_cast<uint32_t>(options_.seed >> 32)};
  state_.set(seed_name, Array({2}, seed));
}

void Engine::require_settings(Task task) const {
  const auto require = [](const std::string& problem, std::string_view remedy) {
    if (!problem.empty())
      fail("the model was compiled with what Fulltilt does not support: {}. Choose {}.", problem, remedy);
  };
  if (task == Task::predict) return;
  if (task == Task::train) {
    require(unsupported_.optimizer, "another optimizer or schedule");
    if (!optimizer_) fail("there is no optimizer: the model was not compiled with one, and none was given");
  }
  require(unsupported_.loss, "another loss");
  require(unsupported_.metrics, "other metrics");
  if (!settings_.loss && !(task == Task::train ? options_.train_step : options_.test_step)) {
    fail("there is no loss: the model was not compiled with one, and none was given");
  }
}

const CompiledLoop& Engine::compiled(Task task, const Chunk& chunk, const std::function<void()>& before_compiling) {
  ProgramKey key{task, chunk.source.inputs.size(), chunk.source.targets.size(), {}, chunk.batch_size, chunk.most_steps};
  for (const Array& array : all_arrays(chunk.source)) std::get<3>(key).emplace_back(array.dtype(), array.shape());
  if (const auto known = programs_.find(key); known != programs_.end()) return known->second;

  if (before_compiling) before_compiling();
  const Stopwatch stopwatch;
  std::vector<std::string> log_names;
  // Logs are small, so their table has one size, and no compiler sees another program for other steps per execution.
  const int64_t rows =
      task == Task::predict ? chunk.most_steps : std::max(Pacer(automatic).most_steps(), steps_per_execution());
  const size_t record_bytes = steps_per_execution() == automatic ? staging_bytes : SIZE_MAX;
  const LoopProgram loop =
      make_loop_program(chunk, rows, record_bytes, [&](const Batch& batch) { return trace(task, batch, log_names); });
  CompiledLoop compiled{backend_->compile(loop.program), loop.state, loop.program.donated, loop.capacity, log_names};
  compile_seconds_ += stopwatch.seconds();
  return programs_.emplace(key, std::move(compiled)).first->second;
}

TracedStep Engine::trace(Task task, const Batch& batch, std::vector<std::string>& log_names) const {
  StepTracer step(model_.contents(), settings_, task == Task::train ? Mode::training : Mode::inference);
  if (task == Task::predict) {
    const std::vector<Tensor> outputs = step.forward(batch.inputs, Mode::inference);
    return {step.finish(), outputs};
  }
  const StepFunction& own = task == Task::train ? options_.train_step : options_.test_step;
  (own ? own : task == Task::train ? default_train_step : default_test_step)(step, batch);
  if (!step.logs().contains("loss")) fail("a step must log its loss, with step.log(\"loss\", ...)");
  std::vector<Tensor> values;
  for (const auto& [name, value] : step.logs()) {
    log_names.push_back(name);
    values.push_back(reshape(value, {1}));
  }
  return {step.finish(), {concatenate(values, 0)}};
}

BufferPtr Engine::on_device(Task task, size_t slot, const Array& array) {
  // Holding the array keeps its address from being reused, and makes any change to it a copy.
  auto& [uploaded, buffer] = uploads_[{task, slot}];
  if (!buffer || uploaded.bytes().data() != array.bytes().data() || uploaded.type() != array.type()) {
    buffer.reset();
    buffer = backend_->upload(array);
    uploaded = array;
  }
  return buffer;
}

int64_t Engine::iterations() const { return state_.get(iterations_name).values<int32_t>()[0]; }

double Engine::learning_rate() const { return state_.get(learning_rate_name).at(0); }

void Engine::set_learning_rate(double rate) {
  if (!optimizer_) require_settings(Task::train);
  validate_learning_rate(rate);
  state_.set(learning_rate_name, Array::scalar(static_cast<float>(rate)));
}

double Engine::scheduled_learning_rate() const {
  const std::optional<Schedule>& schedule = settings_.optimizer.value().schedule;
  if (!schedule) return learning_rate();
  const Tensor rate = learning_rate() * schedule_factor(*schedule, constant(state_.get(iterations_name)));
  const std::unique_ptr<Backend> host = reference::make_backend();
  return host->download(*host->compile({{{}, {rate}}})->run({})[0]).at(0);
}

void Engine::plan_schedule(std::optional<int64_t> last_iteration) {
  const std::optional<Schedule>& asked = optimizer().schedule;
  if (!asked || asked->decay == Decay::constant || asked->decay_steps != automatic) return;
  if (!last_iteration)
    fail("the schedule should last as long as the run, but a stream's length is unknown; set steps, or decay_steps");
  int64_t& steps = settings_.optimizer.value().schedule.value().decay_steps;
  const int64_t planned = std::max<int64_t>(*last_iteration - asked->warmup_steps, 1);
  if (std::exchange(steps, planned) == planned) return;
  std::erase_if(programs_, [](const auto& entry) { return std::get<0>(entry.first) == Task::train; });
}

void Engine::require_live_schedule() const {
  const std::optional<Schedule>& schedule = settings_.optimizer.value().schedule;
  if (!schedule || schedule->decay == Decay::constant || iterations() - schedule->warmup_steps < schedule->decay_steps)
    return;
  const double rate = scheduled_learning_rate();
  if (schedule->decay == Decay::cosine && final_factor(*schedule) == 0) {
    fail(
        "the cosine schedule has ended after {} steps, so the learning rate is 0 and nothing would be learnt; "
        "give a new schedule or optimizer",
        iterations());
  }
  if (rate < 0.02 * learning_rate())
    warn("after {} steps, the schedule has brought the learning rate down to {:.2g}", iterations(), rate);
}

}  // namespace fulltilt
