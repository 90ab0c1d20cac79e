#include "training_setup.h"

#include <fmt/format.h>

#include <algorithm>

#include "inputs.h"
#include "printing.h"
#include "signals.h"

namespace fulltilt::cli {
namespace {

FineTuningOptions fine_tuning_options(const Arguments& arguments) {
  return {arguments.trainer.loss, arguments.new_head, arguments.frozen_blocks, arguments.trainer.seed};
}

/// A run goes on with the preprocessing that it has, and unless it gets a new head, with its labels.
Preprocessing earlier_preprocessing(const Arguments& arguments, const std::optional<Model>& stored) {
  const std::filesystem::path path = arguments.model;
  std::error_code ignored;
  if (!stored || !(exists(path / "run.json", ignored) || is_regular_file(path, ignored))) return {};
  if (!arguments.new_head) return load_preprocessing(path);
  return arguments.data_options.image_size ? Preprocessing() : load_preprocessing(path).without_targets();
}

ModelNeeds needs_in_training(const Arguments& arguments, const std::optional<Model>& stored) {
  return stored ? needs_of_backbone(*stored, fine_tuning_options(arguments))
                : needs_of_builtin(arguments.model, arguments.trainer.loss);
}

/// Changes only what the user named of an optimizer that we chose for the model.
void keep_recipe(Optimizer& given, const std::string& text, const Optimizer& own) {
  given.schedule = own.schedule;
  given.exclude_from_weight_decay = own.exclude_from_weight_decay;
  if (text.find("learning_rate") == std::string::npos && !std::holds_alternative<Sgd>(given.rule))
    given.learning_rate = own.learning_rate;
  if (text.find("weight_decay") == std::string::npos && given.weight_decay != 0 && own.weight_decay != 0)
    given.weight_decay = own.weight_decay;
}

TrainingData with_validation(const Arguments& arguments, const DataFiles& files, const Dataset& train,
                             const ModelNeeds& needs) {
  const bool is_own = arguments.validation.empty();
  const std::string word = arguments.validation.size() == 1 ? arguments.validation[0] : "";
  if (const std::optional<double> fraction = number_in(word)) {
    const Splits parts = hold_out(train, *fraction, arguments.trainer.seed);
    return {parts.train.value(), parts.validation};
  }
  if (word == "none") return {train, std::nullopt};
  const DataFiles other = is_own ? files : find_data(arguments.validation, arguments, needs);
  const Preprocessing fitted = preprocessing_of(train);
  for (const Split split : {Split::validation, Split::test, Split::train}) {
    if ((split != Split::train || !is_own) && other.has_targets(split, fitted))
      return {train, other.open(split, Purpose::evaluation, fitted)};
    if (split == Split::validation && other.has(split))
      fmt::print(stderr, "warning: the validation split has no labels like those of training, so it is not used\n");
  }
  if (!is_own) throw Error(fmt::format("{} has no targets to validate against", arguments.validation[0]));
  return {train, std::nullopt};
}

std::vector<Callback> callbacks_for(const Arguments& arguments, const TrainingData& data,
                                    const std::vector<Metric>& metrics) {
  std::vector<std::string> figures{"loss"};
  for (const Metric& metric : metrics) figures.push_back(metric.name);
  for (size_t i = 0, count = figures.size(); data.validation && i < count; ++i) figures.push_back("val_" + figures[i]);
  const Monitor monitor{!arguments.monitor.empty() ? arguments.monitor : data.validation ? "val_loss" : "loss"};
  if (std::ranges::count(figures, monitor.name) == 0) {
    throw Error(
        fmt::format("there is no figure '{}' to monitor; this run has {}", monitor.name, fmt::join(figures, ", ")));
  }
  std::vector<Callback> callbacks{progress_bar()};
  if (arguments.reduce_lr)
    callbacks.push_back(reduce_lr_on_plateau({.monitor = monitor, .patience = *arguments.reduce_lr}));
  if (arguments.early_stop) {
    callbacks.push_back(early_stopping(
        {.monitor = monitor, .patience = *arguments.early_stop, .restore_best_weights = true, .verbose = true}));
  }
  callbacks.push_back({.on_train_begin = [](Training& training) {
    if (const int64_t steps = training.progress().steps; steps > 0) announce("resume", "after step " + grouped(steps));
  }});
  return callbacks;
}

}  // namespace

TrainingData open_training_data(const Arguments& arguments, const std::optional<Model>& stored) {
  const ModelNeeds needs = needs_in_training(arguments, stored);
  const DataFiles files = find_data(arguments.data, arguments, needs);
  const Dataset train = training_split(files, arguments, earlier_preprocessing(arguments, stored));
  for (const char* name : {"history.csv", "steps.csv", "folds.csv", "oof.csv", "oof.npy"}) {
    if (!arguments.out.empty()) require_apart(std::filesystem::path(arguments.out) / name, {train.name()});
  }
  if (arguments.folds || arguments.fold) return {train, std::nullopt};
  return with_validation(arguments, files, train, needs);
}

FineTuning model_to_train(const Arguments& arguments, const std::optional<Model>& stored, const Dataset& data) {
  const TrainerOptions& options = arguments.trainer;
  if (stored) return fine_tuning(*stored, data, fine_tuning_options(arguments));
  if (arguments.new_head || arguments.frozen_blocks) {
    throw Error(fmt::format(
        "--new-head and --freeze are for a pretrained model, such as timm/resnet18.a1_in1k; {} has random weights",
        arguments.model));
  }
  return {builtin_model(arguments.model, data, {options.loss, options.seed})};
}

TrainerOptions options_for_training(const Arguments& arguments, const Model& model) {
  TrainerOptions options = trainer_options(arguments, model);
  const std::optional<Optimizer>& own = model.settings().optimizer;
  if (options.optimizer && (is_builtin(arguments.model) || is_hugging_face(model) || arguments.new_head))
    keep_recipe(*options.optimizer, arguments.optimizer_text, own.value());
  if (arguments.schedule && !options.optimizer) options.optimizer = own;
  if (options.optimizer && arguments.schedule) options.optimizer->schedule = arguments.schedule;
  if (options.optimizer && arguments.learning_rate) options.optimizer->learning_rate = *arguments.learning_rate;
  return options;
}

std::optional<RunOptions> run_options(const Arguments& arguments) {
  if (arguments.out.empty()) return std::nullopt;
  using enum ExistingRun;
  RunOptions options{arguments.out,
                     arguments.resume      ? resume
                     : arguments.overwrite ? overwrite
                                           : refuse,
                     arguments.checkpoint_every};
  if (!arguments.monitor.empty()) options.best = Monitor{arguments.monitor};
  return options;
}

FitOptions fit_options(const Arguments& arguments, const TrainingData& data, const std::vector<Metric>& metrics) {
  return {.epochs = arguments.epochs,
          .steps = arguments.steps,
          .batch_size = arguments.batch_size,
          .shuffle = !arguments.no_shuffle,
          .validation = data.validation,
          .class_weight = arguments.balance_classes
                              ? balanced_class_weights(data.train)
                              : by_class_number(arguments.class_weight, preprocessing_of(data.train).output_names()),
          .callbacks = callbacks_for(arguments, data, metrics),
          .run = run_options(arguments),
          .interrupted = is_asked_to_stop,
          .augmentation = arguments.augmentation.value_or(Augmentation{}),
          .accumulate = arguments.accumulate,
          .profile = arguments.profile};
}

}  // namespace fulltilt::cli
