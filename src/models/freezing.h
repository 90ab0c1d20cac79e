// Freezing the first blocks of a model.
#pragma once

#include "fulltilt/model.h"

namespace fulltilt {

struct Frozen {
  /// A new model with the same weights and settings, whose optimizer starts afresh.
  Model model;
  std::string description;
};

/// See `FineTuningOptions::frozen_blocks`.
Frozen freeze(const Model& model, int64_t blocks);

/// The names of the layers that have weights, in blocks from the input on. The head is the last, or in the last.
std::vector<std::vector<std::string>> blocks_of(const Model& model);

/// A new model whose layers for which `is_chosen` holds compute in training as they do in inference: without dropout,
/// and with their moving statistics. It is saved as the model that it came from would be.
Model with_inference_mode(const Model& model, const std::function<bool(const std::string&, const Layer&)>& is_chosen);
/// A new model whose batch normalisation uses its moving statistics in training too.
Model with_statistics_kept(const Model& model);
/// A new Hugging Face model in which the layers whose names start with `prefix` are frozen too.
Model with_prefix_frozen(const Model& model, const std::string& prefix);

}  // namespace fulltilt
