// How long a run lasts if the user does not say.
#pragma once

#include "fulltilt/recipes.h"

namespace fulltilt::recipes {

enum class RunLength : uint8_t {
  /// By the options. Without them it is one epoch, as in Keras.
  as_asked,
  /// Until the model stops improving.
  until_converged,
  /// The usual number of epochs of the model's `RunRecipe`, as nothing could tell when it stops improving.
  usual
};

/// Whether Fulltilt chooses the optimizer. `stored` is nothing for a built-in model.
bool has_recipe(const TrainOptions& options, const std::optional<Model>& stored);

/// The length that the options ask for, before the data has been seen.
RunLength run_length(const TrainOptions& options, const std::optional<Model>& stored);

/// A run of unknown length cannot decay its rate to the end, so this gives the model's optimizer a steady one.
void suit_optimizer(const Model& model, RunLength length);

/// Sets the length in `fit`, with the callback that ends the run. `examples` is the size of an epoch.
void set_length(FitOptions& fit, RunLength length, const TrainOptions& options, const Model& model, int64_t examples,
                const Monitor& monitor);

/// The batch size that the options ask for, or else that of the model's recipe.
std::optional<int64_t> batch_size_for(const TrainOptions& options, const Model& model);

/// For the start of a run. Empty if the user gave the length.
std::string describe(RunLength length, const Model& model);

}  // namespace fulltilt::recipes
