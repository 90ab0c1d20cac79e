// Writing a model's predictions to files.
#pragma once

#include <filesystem>

#include "fulltilt/model.h"

namespace fulltilt {

struct PredictionFileOptions {
  /// For a classifier: the probability of each class, even if the model gives logits.
  bool probabilities = false;
};

/// To a `.npy` file, `outputs` as they are. To a `.csv` file, each example's number and its label or values.
void save_predictions(const Model& model, const Array& outputs, const std::filesystem::path& path,
                      const PredictionFileOptions& options = {});

}  // namespace fulltilt
