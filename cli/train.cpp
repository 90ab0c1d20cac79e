#include <fmt/format.h>

#include <algorithm>

#include "commands.h"
#include "inputs.h"
#include "option_values.h"
#include "report.h"
#include "signals.h"
#include "train_result.h"

namespace fulltilt::cli {
namespace {

/// A run needs the model that it started from in order to be resumed, so it must not replace it.
void require_other_folder(const Arguments& arguments) {
  std::error_code ignored;
  const std::filesystem::path out = arguments.out;
  const std::string within = relative(arguments.model, out, ignored).string();
  const bool is_its_part =
      ((arguments.folds || arguments.fold) && within.starts_with("fold-")) || within.starts_with("checkpoints/");
  if (!out.empty() && (equivalent(out, arguments.model, ignored) ||
                       equivalent(out / "model.keras", arguments.model, ignored) || is_its_part)) {
    throw Error(
        fmt::format("the run would replace {}, which it starts from; choose another --out, or repeat the first command "
                    "with --resume and more --epochs",
                    arguments.model));
  }
}

struct TrainingData {
  Dataset train;
  std::optional<Dataset> validation;
};

ModelNeeds needs_in_training(const Arguments& arguments, const std::optional<Model>& stored) {
  if (stored) return needs_of(*stored, arguments.trainer.loss);
  ModelNeeds needs = needs_of(arguments.trainer.loss);
  // The others flatten an image into a dense layer, which grows with its area.
  if (!arguments.model.starts_with("resnet")) needs.usual_image_size = 64;
  return needs;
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

/// `--optimizer` and `--schedule` each replace their own part of the model's optimizer, and start it afresh.
TrainerOptions with_optimizer(TrainerOptions options, const Arguments& arguments, const Model& model) {
  const std::optional<Optimizer>& own = model.settings().optimizer;
  if (options.optimizer && is_builtin(arguments.model)) options.optimizer->schedule = own.value().schedule;
  if (arguments.schedule && !options.optimizer) options.optimizer = own;
  if (options.optimizer && arguments.schedule) options.optimizer->schedule = arguments.schedule;
  if (options.optimizer && arguments.learning_rate) options.optimizer->learning_rate = *arguments.learning_rate;
  return options;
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
  FitOptions options{arguments.epochs,
                     arguments.steps,
                     arguments.batch_size,
                     !arguments.no_shuffle,
                     data.validation,
                     arguments.balance_classes
                         ? balanced_class_weights(data.train)
                         : by_class_number(arguments.class_weight, preprocessing_of(data.train).output_names()),
                     callbacks_for(arguments, data, metrics)};
  options.interrupted = is_asked_to_stop;
  options.augmentation = arguments.augmentation.value_or(Augmentation{});
  options.run = run_options(arguments);
  return options;
}

std::string describe_batch(const Arguments& arguments, const DeviceInfo& device) {
  const int64_t size = batch_size_of(arguments, device);
  if (device.replicas == 1) return fmt::format("batch {}", size);
  const int64_t share = (size + device.replicas - 1) / device.replicas;
  return fmt::format("batch {} ({}{} on each of {} replicas)", size, size % device.replicas == 0 ? "" : "up to ", share,
                     device.replicas);
}

std::string describe_sizes(const Arguments& arguments, const DeviceInfo& device, const TrainingData& data) {
  return fmt::format("{} training and {} validation examples, {}", grouped(data.train.count()),
                     data.validation ? grouped(data.validation->count()) : "no", describe_batch(arguments, device));
}

void announce_run(const Arguments& arguments, const Trainer& trainer, const TrainerOptions& options,
                  const std::string& data) {
  const Model model = trainer.model();
  announce("model", fmt::format("{}, {} parameters{}", arguments.model, grouped(model.parameter_count()),
                                is_builtin(arguments.model) ? ", random weights" : ""));
  announce("data", data);
  if (arguments.augmentation) announce("augment", to_string(*arguments.augmentation));
  std::optional<Optimizer> optimizer = options.optimizer ? options.optimizer : model.settings().optimizer;
  const Score& loss = options.loss ? options.loss : model.settings().loss;
  if (!optimizer || !loss) return;
  optimizer->learning_rate = arguments.learning_rate.value_or(optimizer->learning_rate);
  announce("training", fmt::format("{}; {}{}", name_of(loss), to_string(*optimizer),
                                   optimizer->schedule ? "; " + to_string(*optimizer->schedule) + " schedule" : ""));
  if (options.hardware.scale_lr) {
    const int64_t replicas = trainer.device().replicas;
    announce("scaled", fmt::format("the learning rate by {}, to {:g}", replicas,
                                   optimizer->learning_rate * static_cast<double>(replicas)));
  }
}

CrossValidation train_folds(const Arguments& arguments, Trainer& trainer, const Folds& folds,
                            const std::vector<Metric>& metrics) {
  const auto fit = [&](int64_t fold, const Splits& split) {
    const TrainingData data{split.train.value(), split.validation};
    announce(fmt::format("fold {}", fold), describe_sizes(arguments, trainer.device(), data));
    if (Model model = trainer.model(); is_builtin(arguments.model)) adapt_builtin_model(model, data.train);
    return fit_options(arguments, data, metrics);
  };
  return cross_validate(trainer, folds, {arguments.fold, run_options(arguments), fit});
}

}  // namespace

int train(const Arguments& arguments) {
  std::optional<Model> stored;
  if (!is_builtin(arguments.model)) {
    require_other_folder(arguments);
    stored = open_model(arguments.model);
  }
  const ModelNeeds needs = needs_in_training(arguments, stored);
  const DataFiles files = find_data(arguments.data, arguments, needs);
  TrainingData data{training_split(files, arguments, stored ? load_preprocessing(arguments.model) : Preprocessing()),
                    std::nullopt};
  for (const char* name : {"history.csv", "steps.csv", "folds.csv", "oof.csv", "oof.npy"}) {
    if (!arguments.out.empty()) require_apart(std::filesystem::path(arguments.out) / name, {data.train.name()});
  }
  std::optional<Folds> folds;
  if (arguments.folds || arguments.fold) {
    folds.emplace(data.train, arguments.folds.value_or(automatic), arguments.trainer.seed);
  } else {
    data = with_validation(arguments, files, data.train, needs);
  }
  if (data.validation) warn_of_overlap(data.train, *data.validation);
  if (arguments.rank.number == 0) preview(arguments, data.train);

  const Model model =
      stored ? *stored : builtin_model(arguments.model, data.train, {arguments.trainer.loss, arguments.trainer.seed});
  const TrainerOptions options = with_optimizer(trainer_options(arguments, model), arguments, model);
  const std::vector<Metric> metrics = options.metrics.value_or(model.settings().metrics);
  Trainer trainer(model, options);
  if (arguments.learning_rate) trainer.set_learning_rate(*arguments.learning_rate);
  announce_device(trainer.device());
  announce_run(arguments, trainer, options,
               folds ? fmt::format("{} examples in {} folds", grouped(data.train.count()), folds->count())
                     : describe_sizes(arguments, trainer.device(), data));

  if (arguments.rank.count > 1 && !arguments.out.empty())
    announce("ranks", "to save and stop, send SIGUSR1 to mpirun; after Ctrl-C it allows the ranks only a second");
  stop_gently_on_signals(arguments.rank.count > 1);
  const CrossValidation result =
      folds ? train_folds(arguments, trainer, *folds, metrics)
            : CrossValidation{{trainer.fit(data.train, fit_options(arguments, data, metrics))}, {}, {}, {}};
  warn_if_over_limit(arguments.data_options);
  report_training(arguments, trainer.device(), result);
  return result.histories.back().interrupted ? status_after_signal() : 0;
}

}  // namespace fulltilt::cli
