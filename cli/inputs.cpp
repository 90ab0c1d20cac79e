#include "inputs.h"

#include <fmt/format.h>

#include <algorithm>

namespace fulltilt::cli {

bool is_builtin(const std::string& name) { return std::ranges::count(builtin_model_names(), name) > 0; }

Model open_model(const std::string& name) {
  std::error_code ignored;
  if (std::filesystem::exists(name, ignored)) return load_model(name);
  if (is_builtin(name)) {
    throw Error(fmt::format(
        "{} has random weights until it is trained; give the run folder of 'fulltilt train {} --out RUN'", name, name));
  }
  throw Error(fmt::format("there is no model '{}': it is not a file, a run folder, or one of the built-in models ({})",
                          name, fmt::join(builtin_model_names(), ", ")));
}

TrainerOptions trainer_options(const Arguments& arguments, const Model& model) {
  TrainerOptions options = arguments.trainer;
  const auto fit_to_model = [&](Score& score) {
    const Activation last = model.output_activation();
    const bool from_logits = last == Activation::linear || last == Activation::log_softmax;
    if (auto* loss = score.target<SparseCategoricalCrossentropy>()) loss->from_logits = from_logits;
    if (auto* loss = score.target<CategoricalCrossentropy>()) loss->from_logits = from_logits;
    if (auto* loss = score.target<BinaryCrossentropy>()) loss->from_logits = from_logits;
    if (auto* loss = score.target<CategoricalFocalCrossentropy>()) loss->from_logits = from_logits;
    if (auto* loss = score.target<BinaryFocalCrossentropy>()) loss->from_logits = from_logits;
  };
  fit_to_model(options.loss);
  if (options.metrics) {
    for (Metric& metric : *options.metrics) {
      fit_to_model(metric.score);
      if (metric.name == "auc")
        metric.statistic = auc({.from_logits = model.output_activation() == Activation::linear});
    }
  }
  return options;
}

Dataset held_out_split(const std::string& path, bool needs_targets) {
  const Splits splits = open_data(path);
  for (const std::optional<Dataset>& split : {splits.test, splits.validation, splits.train}) {
    if (split && (!needs_targets || !split->examples().targets.empty())) return *split;
  }
  throw Error(fmt::format("{} has no targets to compare the model's outputs with; name them y or y_test", path));
}

}  // namespace fulltilt::cli
