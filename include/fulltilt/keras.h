// Taking over a Keras model that is in memory, as the Python package does. For files, see `load_model`.
#pragma once

#include "fulltilt/model.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// The traced functions and weight positions that a Keras model's JSON configuration cannot hold.
struct KerasCode {
  /// The losses and metrics that the compile settings refer to as
  /// {"class_name": "__traced__", "config": {"index": ..., "name": ...}}.
  std::vector<Score> scores{};
  /// Gives the learning rate, if the optimizer's configuration has a "__traced__" entry in its place.
  std::function<Tensor(const Tensor&)> schedule{};
  /// Positions in `Model::weights`.
  std::vector<size_t> exclude_from_weight_decay{};
  /// The layers that the configuration refers to as {"class_name": "__imported__", "config": {"index": ..., ...}}.
  std::vector<Imported> layers{};
};

/// `config` is the JSON that a `.keras` file of that version of Keras would hold. The weights are yet to be set.
Model model_from_keras(std::string_view config, const std::string& keras_version, const KerasCode& code = {});

/// The model's compiled losses and metrics that Fulltilt cannot run. `with_optimizer` checks the optimizer too.
std::vector<std::string> unsupported_settings(const Model& model, bool with_optimizer);

/// The variables of Keras's LossScaleOptimizer.
struct LossScaleState {
  double dynamic_scale = 0;
  /// The updates since the scale last changed.
  int64_t step_counter = 0;
};

struct OptimizerState {
  int64_t iterations = 0;
  /// In the order of Keras's `optimizer.variables`.
  std::vector<Array> slots;
  /// Set for an optimizer that has `loss_scaling`, or that has trained in float16.
  std::optional<LossScaleState> loss_scale{};
};

/// Get and set the state of the optimizer in the model's settings. Both work during training too.
OptimizerState optimizer_state(const Model& model);
void set_optimizer_state(const Model& model, const OptimizerState& state);

#pragma GCC visibility pop

}  // namespace fulltilt
