#include "step/trainer_config.h"

#include "core/check.h"
#include "cost/precision.h"
#include "nn/optimizer_rules.h"
#include "nn/schedules.h"
#include "step/execution_limits.h"
#include "step/scoring.h"

namespace fulltilt {

TrainerConfig::TrainerConfig(Model model, TrainerOptions options, const Backend& backend)
    : model_(std::move(model)),
      options_(std::move(options)),
      settings_(model_.settings()),
      unsupported_(model_.contents().unsupported),
      traits_(backend.traits()),
      replicas_(backend.replicas()),
      chip_(chip_of_kind(traits_.kind)) {
  const std::optional<ExportedCode>& exported = model_.contents().exported;
  const Policy policy = exported ? exported->policy : policy_of(model_.contents().architecture);
  const Precision precision = choose_precision(options_.hardware.precision, policy, backend);
  device_ = backend.device();
  device_.precision = precision;
  if (replicas_.spans_processes() && traits_.is_host) require_layers(model_, "train it under mpirun");
  if (options_.hardware.memory_limit == 0) fail("the memory limit must be more than 0");
  if (const std::optional<int64_t> size = options_.hardware.batch_size_per_replica;
      size && (*size < 1 || *size > INT32_MAX))
    fail("the batch size per replica must be from 1 to 2^31 - 1, not {}", *size);
  merge_options();
  check_metrics();
  if (!settings_.optimizer) return;
  Optimizer& optimizer = *settings_.optimizer;
  // Keras's `compile` also wraps such a model's optimizer in a LossScaleOptimizer.
  if (policy == Policy::mixed_float16 && device_.precision == Precision::float16)
    optimizer.loss_scaling = optimizer.loss_scaling.value_or(LossScaling{});
  validate(optimizer);
  // This throws for a name that is no weight's.
  for (const std::string& name : optimizer.exclude_from_weight_decay) model_.weight(name);
  for (const auto& entry : optimizer.rate_factors) model_.weight(entry.first);
  requested_optimizer_ = optimizer;
}

void TrainerConfig::merge_options() {
  if (options_.optimizer || options_.loss || !options_.loss_terms.empty() || options_.metrics || options_.train_step ||
      options_.test_step)
    require_layers(model_, "replace its optimizer, loss, metrics or step");
  const auto replace = [](auto& setting, const auto& given, std::string& unsupported) {
    setting = given;
    unsupported.clear();
  };
  if (options_.optimizer) replace(settings_.optimizer, options_.optimizer, unsupported_.optimizer);
  if (options_.loss || !options_.loss_terms.empty()) {
    replace(settings_.loss, options_.loss, unsupported_.loss);
    settings_.loss_terms = options_.loss_terms;
  }
  if (options_.loss && !options_.loss_terms.empty()) fail("give either one loss or loss_terms, not both");
  const std::vector<std::string>& outputs = model_.contents().architecture.output_names;
  for (const LossTerm& term : settings_.loss_terms) {
    if (!term.score || term.output >= outputs.size() ||
        std::ranges::count(settings_.loss_terms, term.output, &LossTerm::output) > 1) {
      fail("each loss term needs a function, and an output of its own among the model's {}", outputs.size());
    }
  }
  if (options_.metrics) replace(settings_.metrics, *options_.metrics, unsupported_.metrics);
  settings_.steps_per_execution = options_.hardware.steps_per_execution.value_or(settings_.steps_per_execution);
  if (steps_per_execution() < 0 || steps_per_execution() > most_steps_per_execution) {
    fail("steps per execution must be from 1 to {}, or automatic, not {}", most_steps_per_execution,
         steps_per_execution());
  }
}

void TrainerConfig::check_metrics() {
  const std::vector<std::string> names =
      metric_log_names(settings_.metrics, model_.contents().architecture.output_names);
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<Statistic>& statistic = settings_.metrics[i].statistic;
    if (statistic ? !statistic->count || !statistic->result : !settings_.metrics[i].score)
      fail("the metric '{}' has no function", names[i]);
    if (statistic) statistics_.emplace(names[i], *statistic);
  }
}

std::optional<int64_t> TrainerConfig::batch_size(std::optional<int64_t> given) const {
  const std::optional<int64_t> per_replica = options_.hardware.batch_size_per_replica;
  return given || !per_replica ? given : *per_replica * device_.replicas;
}

void TrainerConfig::require_settings(Task task) const {
  if (task == Task::predict || is_exported()) return;
  std::string problems;
  const auto require = [&](const std::string& problem, std::string_view remedy) {
    if (!problem.empty()) problems += fmt::format("\n  {}; choose {}", problem, remedy);
  };
  if (task == Task::train) require(unsupported_.optimizer, "another optimizer or schedule");
  require(unsupported_.loss, "another loss");
  require(unsupported_.metrics, "other metrics");
  if (!problems.empty()) fail("the model was compiled with what Fulltilt does not support:{}", problems);
  if (task == Task::train && !requested_optimizer_)
    fail("there is no optimizer: the model was not compiled with one, and none was given");
  if (!settings_.loss && settings_.loss_terms.empty() &&
      !(task == Task::train ? options_.train_step : options_.test_step)) {
    fail("there is no loss: the model was not compiled with one, and none was given");
  }
}

double TrainerConfig::default_learning_rate_scale() const {
  return options_.hardware.scale_lr ? static_cast<double>(device_.replicas) : 1;
}

void TrainerConfig::set_schedule_end(std::optional<int64_t> last_iteration) {
  if (is_exported()) return;
  const std::optional<Schedule>& asked = requested_optimizer_.value().schedule;
  if (!asked || !has_length(*asked) || asked->decay_steps != automatic) return;
  if (!last_iteration)
    fail("the schedule should last as long as the run, whose length is unknown; set steps, or decay_steps");
  settings_.optimizer.value().schedule = sized_for_run(*asked, *last_iteration);
}

}  // namespace fulltilt
