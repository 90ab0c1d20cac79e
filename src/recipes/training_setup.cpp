#include "recipes/training_setup.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "recipes/class_weights.h"
#include "recipes/job_inputs.h"
#include "recipes/run_log.h"

namespace fulltilt::recipes {
namespace {

FineTuningOptions fine_tuning_options(const TrainOptions& options) {
  return {options.trainer.loss, options.new_head, options.frozen_blocks, options.trainer.seed};
}

/// Parses the user's optimizer. What `text` does not name comes from `recipe`, the optimizer that Fulltilt chose.
Optimizer within_recipe(const std::string& text, const Optimizer& recipe) {
  Optimizer optimizer = parse_optimizer(text);
  optimizer.schedule = recipe.schedule;
  optimizer.exclude_from_weight_decay = recipe.exclude_from_weight_decay;
  optimizer.rate_factors = recipe.rate_factors;
  optimizer.averaging = recipe.averaging;
  if (text.find("learning_rate") == std::string::npos && !std::holds_alternative<Sgd>(optimizer.rule))
    optimizer.learning_rate = recipe.learning_rate;
  if (text.find("weight_decay") == std::string::npos && optimizer.weight_decay != 0 && recipe.weight_decay != 0)
    optimizer.weight_decay = recipe.weight_decay;
  return optimizer;
}

Monitor checked_monitor(const TrainOptions& options, const TrainingData& data, const std::vector<Metric>& metrics) {
  std::vector<std::string> logged{"loss"};
  for (const Metric& metric : metrics) logged.push_back(metric.name);
  for (size_t i = 0, count = logged.size(); data.validation && i < count; ++i) logged.push_back("val_" + logged[i]);
  Monitor monitor{!options.monitor.empty() ? options.monitor : data.validation ? "val_loss" : "loss"};
  if (std::ranges::count(logged, monitor.name) == 0) {
    fail("there is no metric '{}' to monitor; this run has {}, and --metrics adds others", monitor.name,
         fmt::join(logged, ", "));
  }
  if (data.length == RunLength::until_converged && !options.no_validation && monitor.name != "loss" &&
      !monitor.name.starts_with("val_")) {
    fail(
        "'{0}' is the score on the training data, which keeps improving while the model overfits; monitor val_{0}, or "
        "if you mean the other, pass --validation none or --epochs",
        monitor.name);
  }
  return monitor;
}

std::vector<Callback> callbacks_for(const TrainOptions& options, const Monitor& monitor) {
  std::vector<Callback> callbacks{progress_bar(options.output)};
  if (options.reduce_lr)
    callbacks.push_back(reduce_lr_on_plateau({.monitor = monitor, .patience = *options.reduce_lr}));
  if (options.early_stop) {
    callbacks.push_back(early_stopping(
        {.monitor = monitor, .patience = *options.early_stop, .restore_best_weights = true, .verbose = true}));
  }
  callbacks.push_back({.on_train_begin = [](Training& training) {
    if (const int64_t steps = training.progress().steps; steps > 0) announce("resume", "after step " + grouped(steps));
  }});
  return callbacks;
}

}  // namespace

void require_consistent(const TrainOptions& options) {
  const std::array ways_to_validate{!options.validation.empty(), options.validation_fraction.has_value(),
                                    options.no_validation, options.folds || options.fold};
  if (std::ranges::count(ways_to_validate, true) > 1)
    fail("set at most one of validation, validation_fraction, no_validation and the folds");
  if (!options.optimizer.empty() && options.trainer.optimizer) fail("set optimizer or trainer.optimizer, not both");
  if (options.balance_classes && !options.class_weight.empty()) fail("set class_weight or balance_classes, not both");
  if (options.merges_lora && !options.lora_rank) fail("merges_lora needs a lora_rank");
  if (!options.preview.empty() && !options.augmentation) fail("a preview needs an augmentation to draw");
}

ModelNeeds needs_in_training(const TrainOptions& options, const std::optional<Model>& stored) {
  return stored ? needs_of_backbone(*stored, fine_tuning_options(options))
                : needs_of_builtin(options.model, options.trainer.loss);
}

FineTuning model_to_train(const TrainOptions& options, const std::optional<Model>& stored, const Dataset& data) {
  if (stored) return fine_tuning(*stored, data, fine_tuning_options(options));
  if (options.new_head || options.frozen_blocks) {
    fail("--new-head and --freeze are for a pretrained model, such as timm/resnet18.a1_in1k; {} has random weights",
         options.model);
  }
  return {builtin_model(options.model, data, {options.trainer.loss, options.trainer.seed})};
}

TrainerOptions options_for_training(const TrainOptions& options, const Model& model) {
  TrainerOptions trainer = suited_to_outputs(options.trainer, model);
  const std::optional<Optimizer>& own = model.settings().optimizer;
  if (!options.optimizer.empty()) {
    const bool is_ours = is_builtin(options.model) || has_recipe(options, model);
    trainer.optimizer = is_ours ? within_recipe(options.optimizer, own.value()) : parse_optimizer(options.optimizer);
  }
  if (options.schedule && !trainer.optimizer) trainer.optimizer = own;
  if (trainer.optimizer && options.schedule) trainer.optimizer->schedule = options.schedule;
  if (trainer.optimizer && options.learning_rate) trainer.optimizer->learning_rate = *options.learning_rate;
  return trainer;
}

std::optional<RunOptions> run_options(const TrainOptions& options) {
  if (options.out.empty()) return std::nullopt;
  RunOptions run{options.out, options.existing, options.checkpoint_every};
  if (!options.monitor.empty()) run.best = Monitor{options.monitor};
  return run;
}

FitOptions fit_options(const TrainOptions& options, const TrainingData& data, const Model& model,
                       const TrainerOptions& trainer) {
  const ModelNeeds needs = needs_of(model, trainer.loss);
  const std::vector<Metric> metrics = trainer.metrics.value_or(model.settings().metrics);
  const Monitor monitor = checked_monitor(options, data, metrics);
  FitOptions fit{.epochs = options.epochs,
                 .steps = options.steps,
                 .batch_size = batch_size_for(options, model),
                 .shuffle = options.shuffle,
                 .validation = data.validation,
                 .class_weight = options.balance_classes ? balanced_class_weights(data.train)
                                                         : by_class_number(options.class_weight, data.train, needs),
                 .callbacks = callbacks_for(options, monitor),
                 .run = run_options(options),
                 .interrupted = options.interrupted,
                 .augmentation = options.augmentation.value_or(Augmentation{}),
                 .accumulate = options.accumulate,
                 .profile = options.profile,
                 .on_compile = announce_compiling,
                 .time_limit = options.time_limit};
  set_length(fit, data.length, options, model, data.train.count(), monitor);
  if (data.validates_on_test && fit.run && !fit.run->best) fit.run->best = Monitor{"loss"};
  // A run of format 1 moved images without asking whether their numeric targets were coordinates.
  if (data.resumes_format_1 && needs.task.value_or(TargetKind::numeric) == TargetKind::numeric &&
      geometric_part(fit.augmentation) != Augmentation{})
    fit.augmentation.fixed_targets = true;
  return fit;
}

}  // namespace fulltilt::recipes
