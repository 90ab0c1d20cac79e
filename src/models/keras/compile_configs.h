// Optimizers, schedules, losses and metrics, to and from the `compile_config` of a Keras model.
#pragma once

#include "formats/json.h"
#include "models/model_contents.h"

namespace fulltilt::keras {

/// Fills in the model's `settings`, and its `unsupported` for those that cannot be honoured.
void read_compile_config(const Json& config, ModelContents& model);
/// Leaves out a loss or a metric that is a function of the user's.
Json write_compile_config(const CompileSettings& settings, const Optimizer& optimizer);

/// Its name, and those of its options that are set.
std::string describe_score(const Score& score);

/// Whether Keras would hold the learning rate in a variable, as it does unless there is a schedule that it can follow.
bool has_rate_variable(const Optimizer& optimizer);

}  // namespace fulltilt::keras
