#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "commands.h"
#include "inputs.h"
#include "report.h"

namespace fulltilt::cli {
namespace {

std::atomic<int> signal_received = 0;

/// The first signal lets the run save itself. A second one ends the process at once.
void stop_gently_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int number) { signal_received = number; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int number : {SIGINT, SIGTERM}) sigaction(number, &action, nullptr);
}

/// A run needs the model that it started from in order to be resumed, so it must not replace it.
void require_other_folder(const Arguments& arguments) {
  std::error_code ignored;
  const std::filesystem::path out = arguments.out;
  if (!out.empty() &&
      (equivalent(out, arguments.model, ignored) || equivalent(out / "model.keras", arguments.model, ignored))) {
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

TrainingData open_training_data(const Arguments& arguments) {
  const Splits splits = open_data(arguments.data);
  if (!splits.train)
    throw Error(
        fmt::format("{} has no training split; name its arrays x and y, or x_train and y_train", arguments.data));
  if (const std::optional<double> fraction = number_in(arguments.validation)) {
    const Splits parts = hold_out(*splits.train, *fraction, arguments.trainer.seed);
    return {parts.train.value(), parts.validation};
  }
  if (arguments.validation == "none") return {*splits.train, std::nullopt};
  const bool is_own = arguments.validation.empty();
  const Splits other = is_own ? splits : open_data(arguments.validation);
  for (const std::optional<Dataset>& split : {other.validation, other.test, is_own ? std::nullopt : other.train}) {
    if (split && !split->examples().targets.empty()) return {*splits.train, split};
  }
  if (!is_own) throw Error(fmt::format("{} has no targets to validate against", arguments.validation));
  return {*splits.train, std::nullopt};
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

FitOptions fit_options(const Arguments& arguments, const TrainingData& data, const std::vector<Metric>& metrics) {
  FitOptions options{arguments.epochs,
                     arguments.steps,
                     arguments.batch_size,
                     !arguments.no_shuffle,
                     data.validation,
                     arguments.balance_classes ? balanced_class_weights(data.train) : arguments.class_weight,
                     callbacks_for(arguments, data, metrics)};
  options.interrupted = [] { return signal_received != 0; };
  if (arguments.out.empty()) return options;
  using enum ExistingRun;
  options.run = {arguments.out,
                 arguments.resume      ? resume
                 : arguments.overwrite ? overwrite
                                       : refuse,
                 arguments.checkpoint_every};
  return options;
}

void announce_run(const Arguments& arguments, const Model& model, const TrainerOptions& options,
                  const TrainingData& data) {
  announce("model", fmt::format("{}, {} parameters{}", arguments.model, grouped(model.parameter_count()),
                                is_builtin(arguments.model) ? ", random weights" : ""));
  const std::string validation = data.validation ? grouped(data.validation->examples().count()) : "no";
  announce("data",
           fmt::format("{} training and {} validation examples, batch {}", grouped(data.train.examples().count()),
                       validation, arguments.batch_size.value_or(default_batch_size)));
  std::optional<Optimizer> optimizer = options.optimizer ? options.optimizer : model.settings().optimizer;
  const Score& loss = options.loss ? options.loss : model.settings().loss;
  if (!optimizer || !loss) return;
  optimizer->learning_rate = arguments.learning_rate.value_or(optimizer->learning_rate);
  announce("training", fmt::format("{}; {}{}", name_of(loss), to_string(*optimizer),
                                   optimizer->schedule ? "; " + to_string(*optimizer->schedule) + " schedule" : ""));
}

Json result_of(const Arguments& arguments, const Trainer& trainer, const History& history) {
  const Progress& progress = history.progress;
  Json result{{"device", trainer.device().name},
              {"replicas", 1},
              {"batch_size", arguments.batch_size.value_or(default_batch_size)},
              {"steps_per_execution", history.steps_per_execution},
              {"steps", progress.steps},
              {"executions", progress.executions},
              {"examples", progress.examples}};
  add_figures(result, history.epochs.empty() ? Logs{} : history.epochs.back());
  result["validation"] = nullptr;
  if (history.validation) {
    add_figures(result["validation"], history.validation->logs);
    result["validation"]["examples"] = history.validation->examples;
  }
  result["compile_seconds"] = history.compile_seconds;
  result["seconds_per_step"] = progress.seconds / static_cast<double>(progress.steps);
  result["idle_fraction"] = std::max(0.0, 1 - (progress.busy_seconds / progress.seconds));
  result["remedies"] = Json::array();
  result["advice"] = Json::array();
  return result;
}

}  // namespace

int train(const Arguments& arguments) {
  std::optional<Model> from_file;
  if (!is_builtin(arguments.model)) {
    require_other_folder(arguments);
    from_file = open_model(arguments.model);
  }
  const TrainingData data = open_training_data(arguments);
  const Model model =
      from_file ? *from_file
                : builtin_model(arguments.model, data.train, {arguments.trainer.loss, arguments.trainer.seed});
  const TrainerOptions options = with_optimizer(trainer_options(arguments, model), arguments, model);
  Trainer trainer(model, options);
  if (arguments.learning_rate) trainer.set_learning_rate(*arguments.learning_rate);
  announce_device(trainer);
  announce_run(arguments, model, options, data);

  stop_gently_on_signals();
  const History history =
      trainer.fit(data.train, fit_options(arguments, data, options.metrics.value_or(model.settings().metrics)));
  const Progress& progress = history.progress;
  if (history.interrupted) {
    announce("stopped",
             fmt::format("after step {}; {}", grouped(progress.steps),
                         arguments.out.empty() ? "with --out, it would have been saved" : "add --resume to go on"));
  } else {
    announce(
        "done",
        fmt::format("{} steps in {} executions, {:.3g} ms a step; {}", grouped(progress.steps),
                    grouped(progress.executions), 1e3 * progress.seconds / static_cast<double>(progress.steps),
                    arguments.out.empty() ? "pass --out RUN to keep the model" : "the model is in " + arguments.out));
  }
  if (arguments.json) print_json(result_of(arguments, trainer, history));
  if (!history.interrupted) return 0;
  return signal_received == SIGINT ? exit_interrupted : 128 + signal_received;
}

}  // namespace fulltilt::cli
