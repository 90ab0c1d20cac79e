// Keeping the weights of the best epoch in a callback's state, and giving them back to the model.
#pragma once

#include "models/model_contents.h"
#include "train/callbacks/best_metric.h"

namespace fulltilt {

/// `epoch` counts from 1. It is 0 for the weights that training begins with.
inline void keep_weights(const Training& training, int64_t epoch, CallbackState& state) {
  state.numbers["kept_epoch"] = static_cast<double>(epoch);
  const Model model = training.model();
  for (const WeightInfo& weight : model.weights()) {
    if (!model.contents().is_fixed(weight)) state.arrays[weight.name] = model.weight(weight.name);
  }
}

/// For the start of training. A run that has just fitted a new head has been validated, and tuning must beat that.
inline bool keep_fitted_head(const Training& training, const BestMetric& best, CallbackState& state) {
  const std::string& name = best.name();
  if (training.progress().steps > 0 || !name.starts_with("val_") || !training.logs().contains(name)) return false;
  if (best.improved(training.logs(), state)) keep_weights(training, training.progress().epoch, state);
  return true;
}

/// Returns what a message calls the weights, or nothing if none were kept.
inline std::string restore_kept_weights(Training& training, const CallbackState& state) {
  if (state.arrays.empty()) return "";
  for (const auto& [name, value] : state.arrays) training.model().set_weight(name, value);
  const auto epoch = static_cast<int64_t>(state.numbers.at("kept_epoch"));
  training.set_kept_epoch(epoch);
  return epoch == 0 ? "the fitted head, which tuning has not beaten" : fmt::format("the weights of epoch {}", epoch);
}

}  // namespace fulltilt
