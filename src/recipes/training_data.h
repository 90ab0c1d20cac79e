// Choosing which examples a run trains on, and which validate it.
#pragma once

#include "recipes/run_length.h"

namespace fulltilt::recipes {

struct TrainingData {
  Dataset train;
  std::optional<Dataset> validation;
  /// Whether `validation` is the data's test split, which is reported on and decides nothing.
  bool validates_on_test = false;
  bool resumes_format_1 = false;
  RunLength length = RunLength::as_asked;
  /// Whether `validation` was taken from the training data.
  bool has_hold_out = false;
};

/// `stored` is the model that training starts from, or nothing for a built-in model. With folds, the result has no
/// validation split: each fold makes its own.
TrainingData open_training_data(const TrainOptions& options, const std::optional<Model>& stored,
                                const ModelNeeds& needs);

}  // namespace fulltilt::recipes
