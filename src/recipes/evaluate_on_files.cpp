// Measuring a stored model's loss and metrics on files.
#include "fulltilt/pretrained.h"
#include "recipes/backbone.h"
#include "recipes/fold_folder.h"
#include "recipes/job_inputs.h"
#include "recipes/run_log.h"

namespace fulltilt {
namespace recipes {
namespace {

/// Each fold has its own preprocessing, so the data is opened for each.
EvaluateResult evaluate_model(const EvaluateOptions& options, const std::string& name, bool is_first) {
  const Model model = open_model(name);
  require_head(model, name);
  const TrainerOptions settings = suited_to_outputs(options.trainer, model);
  const Preprocessing saved = load_preprocessing(name);
  if (is_language_model(model) && (settings.loss || settings.metrics))
    fail("--loss and --metrics are not for a language model");
  Dataset data = held_out_split(find_held_out_data(options.data, options.data_options, model, options.trainer.loss),
                                options.data, saved, Purpose::evaluation);
  if (is_language_model(model)) data = packed_rows(data, "scores");
  Trainer trainer(model, suited_to_targets(settings, model, data));
  if (is_first) {
    announce("device", to_string(trainer.device()));
    announce("data", describe_examples(data));
    announce_units(settings, model, data);
  }
  Evaluation evaluation = trainer.evaluate(data, {.batch_size = options.batch_size, .on_compile = announce_compiling});
  return {trainer.device(), std::move(evaluation)};
}

}  // namespace
}  // namespace recipes

EvaluateResult evaluate_on_files(const EvaluateOptions& options) {
  const recipes::JobScope scope(options.trainer.hardware, options.output);
  const std::vector<std::filesystem::path> models = models_in(options.model);
  EvaluateResult result = recipes::evaluate_model(options, models[0].string(), true);
  Logs& mean = result.evaluation.logs;
  for (size_t i = 1; i < models.size(); ++i) {
    const Logs logs = recipes::evaluate_model(options, models[i].string(), false).evaluation.logs;
    std::erase_if(mean, [&](const auto& entry) { return !logs.contains(entry.first); });
    for (auto& [name, sum] : mean) sum += logs.at(name);
  }
  for (auto& entry : mean) entry.second /= static_cast<double>(models.size());
  if (models.size() > 1) recipes::announce("scores", fmt::format("the mean of {} folds' own scores", models.size()));
  recipes::warn_if_over_limit(options.data_options);
  return result;
}

std::string to_string(const EvaluateResult& result) {
  const Logs& logs = result.evaluation.logs;
  std::string text = fmt::format("loss {:#.4g}", logs.at("loss"));
  for (const auto& [name, value] : logs) {
    if (recipes::is_metric(name)) text += fmt::format("  {} {:#.4g}", name, value);
  }
  return text;
}

}  // namespace fulltilt
