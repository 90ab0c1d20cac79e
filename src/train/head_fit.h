// Fitting a new head to the frozen features of the training data, before a run's first step.
#pragma once

#include "train/trainer_parts.h"

namespace fulltilt {

/// Whether the model has a `NewHead` that is still random.
bool has_random_head(const Model& model);

/// Sets the head's weights, on every rank alike. Returns false, with nothing changed, if the run was interrupted.
bool fit_head(TrainerParts& parts, const Dataset& data, const FitOptions& options, std::optional<int64_t> batch_size);

}  // namespace fulltilt
