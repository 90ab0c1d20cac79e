// Averaging predictions over the models of a run's folds, and over views of the examples.
#include <fmt/format.h>

#include "core/check.h"
#include "data/array_names.h"
#include "data/records/records.h"
#include "data/values.h"
#include "fulltilt/predictions.h"
#include "fulltilt/pretrained.h"
#include "recipes/fold_folder.h"
#include "step/example_checks.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

void copy_weights(const Model& from, Model to) {
  if (from.weights().size() != to.weights().size()) fail("its model is not that of the other folds");
  for (const WeightInfo& weight : from.weights()) to.set_weight(weight.name, from.weight(weight.name));
}

/// Re-encodes the data with one fold's preprocessing. The folds read the same columns, each with its own statistics.
Dataset as_seen_by(const Dataset& data, const Preprocessing& own) {
  const SelectionPtr& selection = data.selection();
  if (!own || !selection || !selection->records) return data;
  if (!std::ranges::equal(own.encoding()->input.features, selection->encoding->input.features, {},
                          &FeatureEncoding::column, &FeatureEncoding::column))
    fail("{} was not opened with the model's preprocessing", data.name());
  return dataset_of(reencoded(*selection, own.encoding()), data.name());
}

/// A setting of the run that trained the model. Empty if the model is not from a run folder.
std::string setting_of(const fs::path& model, const std::string& name) {
  const fs::path folder = run_folder_of(model);
  return holds_run(folder) ? read_run_description(folder).settings.texts[name] : "";
}

Predictions::Scoring scoring_of(const fs::path& path, const Model& model) {
  // A run's own metrics are not all saved with its model.
  std::string metrics = setting_of(path, "metrics");
  if (metrics.empty()) {
    for (const Metric& metric : model.settings().metrics)
      metrics += metric.name + (metric.statistic ? metric.statistic->keras_class : "");
  }
  for (const std::string& text : {lower_case(setting_of(path, "monitor")), lower_case(metrics)}) {
    const auto has = [&](const char* part) { return text.find(part) != std::string::npos; };
    const bool has_labels = has("acc") || has("f1") || has("mcc") || has("qwk") || has("kappa");
    if (has("auc") || has("log_loss") || has("average_precision"))
      return has_labels ? Predictions::Scoring::both : Predictions::Scoring::by_probabilities;
    if (has_labels) break;
  }
  return Predictions::Scoring::by_labels;
}

}  // namespace

Predictor::Predictor(const fs::path& model, const TrainerOptions& options)
    : paths_(models_in(model)),
      trainer_(load_model(paths_[0]), options),
      preprocessing_(load_preprocessing(paths_[0])) {
  if (is_language_model(trainer_.model()))
    fail("{} is a language model, which Fulltilt trains and evaluates; generate text with transformers",
         model.string());
}

Augmentation Predictor::usual_views() const {
  Augmentation trained = geometric_part(parse_augmentation(setting_of(paths_[0], "augment")));
  if (trained.crop == 1) trained.crop = 0;
  // A flip would turn a 6 into something else.
  return trained == Augmentation{.fill = trained.fill} ? Augmentation{.rotate = 5, .zoom = 0.05, .shift = 0.05}
                                                       : trained;
}

Predictions Predictor::predict(const Dataset& data, const PredictorOptions& options) {
  if (options.views < 1) fail("there must be at least 1 view, not {}", options.views);
  Augmentation augmentation = options.augmentation.value_or(usual_views());
  const bool has_fixed_targets = std::exchange(augmentation.fixed_targets, false) ||
                                 parse_augmentation(setting_of(paths_[0], "augment")).fixed_targets;
  const Predictions::Scoring scoring = scoring_of(paths_[0], model());
  Predictions mean;
  std::vector<double> sums;
  for (const fs::path& path : paths_) {
    if (paths_.size() > 1) in_context(path.string(), [&] { copy_weights(load_model(path), trainer_.model()); });
    const Preprocessing own = load_preprocessing(path);
    const Dataset examples = as_seen_by(data, own);
    for (int64_t view = 0; view < options.views; ++view) {
      const std::vector<Array> outputs =
          trainer_.predict(examples, {.batch_size = options.batch_size,
                                      .view = view == 0 ? std::nullopt : std::optional(View{augmentation, view}),
                                      .on_compile = options.on_compile});
      if (outputs.size() != 1) fail("the model has {} outputs, and a file holds one", outputs.size());
      mean = interpret(trainer_.model(), outputs[0], own);
      mean.scoring = scoring;
      if (paths_.size() == 1 && options.views == 1) return mean;
      if (options.views > 1 && !has_fixed_targets && mean.meaning == Predictions::Meaning::values &&
          example_size(mean.values) > 1)
        fail_for_coordinates(example_size(mean.values));
      mean = without_logits(mean);
      sums.resize(mean.values.size());
      for_each_value(mean.values, [&](int64_t position, double value) {
        sums[position] += mean.quantities.empty() ? value : mean.quantities[position];
      });
    }
  }
  for (double& sum : sums) sum /= static_cast<double>(model_count() * options.views);
  if (!mean.quantities.empty()) mean.quantities = sums;
  mean.values = Array(mean.values.shape(), std::vector<float>(sums.begin(), sums.end()));
  return mean;
}

}  // namespace fulltilt
