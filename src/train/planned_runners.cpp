#include "train/planned_runners.h"

#include "plan/config_json.h"
#include "store/run_layout.h"

namespace fulltilt {
namespace {

/// Of several ranks only the first has the folder.
std::optional<ExecutionConfig> config_of_resumed_run(const FitOptions& options, const RankGroup& ranks) {
  return ranks.on_first([&] { return options.run ? check_run_folder(*options.run) : std::nullopt; },
                        [](const ExecutionConfig& config) { return json_text(config_json(config)); },
                        [](const std::string& text) { return read_config(parse_json(text)); });
}

}  // namespace

PlannedRunners::PlannedRunners(TrainerParts& parts, const Dataset& data, const FitOptions& options)
    : parts_(parts),
      data_(data),
      options_(options),
      earlier_(config_of_resumed_run(options, parts.ranks())),
      planned_(first_plan()),
      batch_size_(options.batch_size == automatic ? planned_.value().plan.batch_size : options.batch_size),
      training_(parts, Task::train, data, training_batches(options, batch_size_)) {
  if (options.validation) open_validation();
}

std::optional<PlannedRun> PlannedRunners::first_plan() const {
  TrainerConfig& config = parts_.config();
  // The plan compiles the steps. If a checkpoint then brings other constants, they are compiled again.
  config.set_run_constants({config.default_learning_rate_scale(), config.run_constants().draws_by_names});
  if (data_.is_stream()) return std::nullopt;
  PlannedRun planned = parts_.planner().plan(options_, {PlanUse::training, &data_, nullptr, earlier_});
  if (options_.on_plan) options_.on_plan(planned.plan);
  return planned;
}

void PlannedRunners::open_validation() {
  validation_.emplace(parts_, Task::test, options_.validation.value(), validation_batches(options_, batch_size_));
}

void PlannedRunners::plan_for_next_batch() {
  planned_batch_bytes_ = training_.next_batch_bytes();
  const Remedies before = parts_.planner().adopted().remedies;
  const bool is_first = !planned_;
  planned_ = parts_.planner().plan(options_, {PlanUse::training, &data_, &training_.feed(), execution_config()});
  const Remedies& now = planned_->config.remedies;
  if (options_.on_plan && (is_first || now != before)) options_.on_plan(planned_->plan);
  if (validation_ && now.staging_limit != before.staging_limit) open_validation();
}

uint64_t PlannedRunners::spare_bytes() const {
  // A stream is planned at its first batch, and a run may resume after the last one of an epoch.
  if (!planned_) return 0;
  const Plan& plan = planned_->plan;
  return std::max(plan.limit_bytes.value_or(UINT64_MAX), plan.peak_bytes) - plan.peak_bytes;
}

}  // namespace fulltilt
