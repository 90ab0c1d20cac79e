// Training a model on files: once, or once for each fold.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "models/model_contents.h"
#include "recipes/backbone.h"
#include "recipes/job_inputs.h"
#include "recipes/run_log.h"
#include "recipes/training_setup.h"
#include "recipes/training_summary.h"

namespace fulltilt {
namespace recipes {
namespace {

/// Whether `path` is inside `folder`, however either is spelt, and through any symbolic links.
bool lies_in(const std::filesystem::path& path, const std::filesystem::path& folder) {
  std::error_code ignored;
  for (std::filesystem::path part : {absolute(path, ignored).lexically_normal(), canonical(path, ignored)}) {
    for (; part.has_relative_path(); part = part.parent_path()) {
      if (equivalent(part, folder, ignored)) return true;
    }
  }
  return false;
}

/// A run needs the model that it started from in order to be resumed, so it must not replace it.
void require_other_folder(const std::filesystem::path& out, const std::string& model) {
  std::error_code ignored;
  const auto holds_model = [&](const std::filesystem::directory_entry& entry) {
    const std::string name = entry.path().filename().string();
    if (name == "model.keras" || name == "model") return equivalent(entry, model, ignored);
    const bool is_fold = name.starts_with("fold-") && exists(entry.path() / "run.json", ignored);
    return (is_fold || name == "checkpoints") && lies_in(model, entry);
  };
  if (equivalent(out, model, ignored) ||
      std::ranges::any_of(std::filesystem::directory_iterator(out, ignored), holds_model)) {
    fail(
        "the run would replace {}, which it starts from; choose another --out, or repeat the first command "
        "with --resume and more --epochs",
        model);
  }
}

std::string describe_sizes(const TrainingData& data, const Plan& plan) {
  return fmt::format("{} training and {} validation examples, {}", grouped(data.train.count()),
                     data.validation ? grouped(data.validation->count()) : "no", describe_batch(plan));
}

void announce_run(const TrainOptions& options, const Trainer& trainer, const TrainerOptions& settings, const Plan& plan,
                  const std::string& data) {
  const Model model = trainer.model();
  announce("model", fmt::format("{}, {} parameters{}, {}", options.model, grouped(model.parameter_count()),
                                is_builtin(options.model) ? ", random weights" : "", describe_memory(plan)));
  announce_adapters(model);
  announce("data", data);
  if (!plan.batch_reason.empty()) announce("batch", fmt::format("{}: {}", plan.batch_size, plan.batch_reason));
  for (const std::string& remedy : plan.remedies) announce("remedy", remedy);
  if (options.augmentation) announce("augment", to_string(*options.augmentation));
  std::optional<Optimizer> optimizer = settings.optimizer ? settings.optimizer : model.settings().optimizer;
  const Score& loss = settings.loss ? settings.loss : model.settings().loss;
  if (!optimizer || !loss) return;
  optimizer->learning_rate = options.learning_rate.value_or(optimizer->learning_rate);
  announce("training",
           fmt::format("{}; {}{}", is_language_model(model) ? "cross-entropy of each next token" : name_of(loss),
                       to_string(*optimizer),
                       optimizer->schedule ? "; " + to_string(*optimizer->schedule) + " schedule" : ""));
  if (!settings.hardware.scale_lr) return;
  if (std::error_code ignored; options.existing == ExistingRun::resume && exists(options.out / "run.json", ignored)) {
    announce("scaled", "the learning rate as when the run began");
  } else {
    const int64_t replicas = trainer.device().replicas;
    announce("scaled", fmt::format("the learning rate by {}, to {:g}", replicas,
                                   optimizer->learning_rate * static_cast<double>(replicas)));
  }
}

CrossValidation train_once(const TrainOptions& options, Trainer& trainer, const TrainerOptions& settings,
                           const TrainingData& data) {
  FitOptions fit = fit_options(options, data, trainer.model(), settings);
  fit.on_plan = [&](const Plan& plan) { announce_run(options, trainer, settings, plan, describe_sizes(data, plan)); };
  // The trained model is then assessed.
  if (fit.time_limit) ++fit.time_limit->later_passes;
  return {{trainer.fit(data.train, fit)}, {}, {}, {}};
}

CrossValidation train_folds(const TrainOptions& options, Trainer& trainer, const TrainerOptions& settings,
                            const Folds& folds, const TrainingData& whole) {
  bool is_announced = false;
  const auto fit = [&](int64_t fold, const Splits& split) {
    const TrainingData data{split.train.value(), split.validation, false, whole.resumes_format_1, whole.length};
    if (Model model = trainer.model(); is_builtin(options.model)) adapt_builtin_model(model, data.train);
    FitOptions own = fit_options(options, data, trainer.model(), settings);
    own.on_plan = [&, fold, data](const Plan& plan) {
      if (!std::exchange(is_announced, true)) {
        announce_run(options, trainer, settings, plan,
                     fmt::format("{} examples in {} folds", grouped(folds.data().count()), folds.count()));
      }
      announce(fmt::format("fold {}", fold), describe_sizes(data, plan));
    };
    return own;
  };
  return cross_validate(trainer, folds, {options.fold, run_options(options), fit});
}

int64_t global_batch_size(const TrainOptions& options, const Model& model, const DeviceInfo& device, const Plan& plan) {
  if (options.batch_size == automatic) return plan.batch_size;
  const std::optional<int64_t> per_replica = options.trainer.hardware.batch_size_per_replica;
  return per_replica ? *per_replica * device.replicas : batch_size_for(options, model).value_or(default_batch_size);
}

TrainResult set_up_and_train(const TrainOptions& given, bool is_leader) {
  if (!is_builtin(given.model)) require_other_folder(given.out, given.model);
  std::optional<Model> stored = open_backbone(given);
  if (const std::optional<std::string> base = stored ? base_of_adapters(*stored) : std::nullopt)
    require_other_folder(given.out, *base);
  const TrainOptions options = suited_to_backbone(given, stored);
  const TrainingData data = open_training_data(options, stored, needs_in_training(options, stored));
  std::optional<Folds> folds;
  if (options.folds || options.fold) folds.emplace(data.train, options.folds.value_or(automatic), options.trainer.seed);
  if (is_leader && !options.preview.empty())
    draw_preview(data.train, options.augmentation.value(), options.preview, options.trainer.seed,
                 options.trainer.hardware);

  // The backbone is released, or its weights would stay in memory beside those that are trained.
  const auto [model, head, frozen] = model_to_train(options, std::exchange(stored, std::nullopt), data.train);
  if (!head.empty()) announce("head", head);
  if (std::optional<NewHead>& fitted = model.contents().new_head)
    fitted->on_fitted = [](const std::string& sentence) { announce("head", sentence); };
  if (!frozen.empty()) announce("frozen", frozen);
  if (const std::string length = describe(data.length, model); !length.empty()) announce("length", length);
  if (data.length == RunLength::usual && !data.validation && !folds && !options.no_validation)
    announce("hold out", "none, so the metrics below are of examples that it trains on; --folds 5 gives a score");
  suit_optimizer(model, data.length);
  const TrainerOptions settings =
      suited_to_targets(options_for_training(options, model), model, data.train, data.validation);
  announce_units(settings, model, data.train);
  Trainer trainer(model, settings);
  if (options.learning_rate) trainer.set_learning_rate(*options.learning_rate);
  announce("device", to_string(trainer.device()));

  if (options.on_ready) options.on_ready();
  CrossValidation runs =
      folds ? train_folds(options, trainer, settings, *folds, data) : train_once(options, trainer, settings, data);
  const DeviceInfo device = trainer.device();
  const int64_t batch_size = global_batch_size(options, model, device, runs.histories.back().plan);
  TrainResult result{model, device, batch_size, folds.has_value(), std::move(runs)};
  conclude_training(options, trainer, data, folds, result);
  return result;
}

}  // namespace
}  // namespace recipes

TrainResult train_on_files(const TrainOptions& options) {
  recipes::require_consistent(options);
  const recipes::JobScope scope(options.trainer.hardware, options.output);
  TrainOptions own = options;
  own.output = scope.output();
  return recipes::set_up_and_train(own, scope.is_leader());
}

}  // namespace fulltilt
