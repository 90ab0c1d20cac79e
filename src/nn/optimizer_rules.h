// An optimizer's update, as part of a step's graph.
#pragma once

#include "fulltilt/model.h"
#include "nn/traced_state.h"

namespace fulltilt {

/// Throws if a setting is out of its range.
void validate(const Optimizer& optimizer);
void validate_learning_rate(double rate);

/// The value of a trainable weight that training computes with. With `Optimizer::averaging`, it is ahead of the weight.
Tensor iterate_of(const Optimizer& optimizer, const std::string& weight, const TensorType& type, TracedState& state);

/// Adds the optimizer's update to `state`. If `condition`, an optional boolean scalar, is false, the weights, the slots
/// and the iterations all stay as they were.
void apply_gradients(const Optimizer& optimizer, const std::vector<WeightInfo>& weights, std::vector<Tensor> gradients,
                     TracedState& state, double rate_factor, const Tensor& condition = {});

}  // namespace fulltilt
