// Judging the model that a run has trained, and keeping that for its report.
#pragma once

#include "profile/assessment.h"
#include "recipes/training_data.h"

namespace fulltilt::recipes {

/// Assesses the model on the validation data, or the folds on their out-of-fold predictions. It adds its advice to the
/// result's latest profile, and rewrites the run's report. Every rank must call it.
///
/// The model is trained and saved by now, so a failure is only a warning. The result is also nothing if there are no
/// held-out examples, if the outputs are of another kind than classes, labels or quantities, or if the run must stop.
std::optional<Assessment> assess(const TrainOptions& options, Trainer& trainer, const TrainingData& data,
                                 const std::optional<Folds>& folds, TrainResult& result);

}  // namespace fulltilt::recipes
