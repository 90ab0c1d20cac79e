// How a pretrained model is trained: its rates, its batch normalisation and the length of its run.
#pragma once

#include "fulltilt/model.h"

namespace fulltilt {

struct TuningTask {
  /// Whether the head will have been fitted before the first step. If not, it is random or has been trained before.
  bool fits_head = false;
  bool trains_only_head = false;
  int64_t examples = 0;
  /// Whether the examples are so few that the head is fitted to all of them, and not to a sample.
  bool fits_head_to_all = false;
  /// Whether the head is one of a library's that starts at random.
  bool has_random_head = false;
};

/// The model with its optimizer and its `RunRecipe`.
Model with_tuning_recipe(Model model, const TuningTask& task);

}  // namespace fulltilt
