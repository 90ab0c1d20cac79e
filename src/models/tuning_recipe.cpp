#include "models/tuning_recipe.h"

#include <cmath>

#include "core/integers.h"
#include "fulltilt/pretrained.h"
#include "models/freezing.h"
#include "models/hub/hub_model.h"
#include "models/model_contents.h"

namespace fulltilt {
namespace {

constexpr double keras_backbone_rate = 1e-4;
/// Training only the head can use a higher rate, as there are no pretrained weights to spoil.
constexpr double head_rate = 3e-3;
/// The first block's rate as a share of the last's. Early features are the most general, and need the least change.
constexpr double first_block_share = 0.2;
/// With fewer examples, a run is too short for the head to follow the features to the statistics of its batches.
constexpr int64_t many_examples = 10'000;

double peak_rate(const Model& model, const TuningTask& task) {
  const std::shared_ptr<const HubOrigin>& origin = model.contents().hub;
  const double usual = task.trains_only_head ? head_rate : origin ? origin->layout.learning_rate : keras_backbone_rate;
  if (!task.fits_head || task.examples >= many_examples) return usual;
  // A head that was fitted to all the examples has little left to learn from them, and could forget its penalty.
  if (task.trains_only_head) return task.fits_head_to_all ? usual / 30 : usual;
  return origin && !takes_text(model) ? 0.4 * usual : usual;
}

/// At a pretrained model's rate, a random head needs some hundreds of steps, however few the examples are.
int64_t usual_epochs(const TuningTask& task) {
  constexpr int64_t wanted_steps = 300;
  if (!task.has_random_head) return 3;
  return std::clamp<int64_t>(wanted_steps / ceil_div(task.examples, default_batch_size), 3, 100);
}

std::map<std::string, double> factors_by_depth(const Model& model) {
  const std::vector<std::vector<std::string>> blocks = blocks_of(model);
  // The last block proper has the full rate, as the head does.
  const int64_t last = std::ssize(blocks) - 2;
  std::map<std::string, double> of_layers;
  for (int64_t i = 0; i < last; ++i) {
    for (const std::string& layer : blocks[i])
      of_layers[layer] = std::pow(first_block_share, static_cast<double>(last - i) / static_cast<double>(last));
  }
  std::map<std::string, double> factors;
  for (const WeightRequest& weight : model.contents().outline.weights) {
    if (weight.trainable && of_layers.contains(weight.layer)) factors[weight.name] = of_layers.at(weight.layer);
  }
  return factors;
}

}  // namespace

Model with_tuning_recipe(Model model, const TuningTask& task) {
  if (task.fits_head && task.examples < many_examples) model = with_statistics_kept(model);
  Optimizer optimizer = hub::fine_tuning_optimizer(model, peak_rate(model, task));
  if (task.fits_head) optimizer.rate_factors = factors_by_depth(model);
  model.contents().settings.optimizer = optimizer;
  model.contents().recipe = {.usual_epochs = usual_epochs(task),
                             .warmup_steps = 20,
                             .averaging = 0.1,
                             .patience_steps = 100,
                             .most_patience = 4,
                             .tolerance = 1e-2};
  // Each of these examples is a row of many texts.
  if (is_language_model(model)) model.contents().recipe.batch_size = 8;
  return model;
}

}  // namespace fulltilt
