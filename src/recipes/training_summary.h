// Summing up a training run over its folds, and the lines that end it.
#pragma once

#include "recipes/training_data.h"

namespace fulltilt::recipes {

/// The logs of the epoch whose weights the model ended with, and its validation, which the history must have.
Logs kept_metrics(const History& history);
Evaluation kept_validation(const History& history);

/// The steps, executions, examples and seconds of all the folds together.
Progress total_progress(const TrainResult& result);
/// The profile of the last fold that took any steps.
const Profile& latest_profile(const TrainResult& result);
Profile& latest_profile(TrainResult& result);

/// Assesses the model and announces its scores, and then either how to resume or the speed, the advice and where the
/// model is. Without folds, the assessment takes up to one pass over the validation data.
void conclude_training(const TrainOptions& options, Trainer& trainer, const TrainingData& data,
                       const std::optional<Folds>& folds, TrainResult& result);

}  // namespace fulltilt::recipes
