// Suiting a loss and metrics that were chosen by name to the model and the data that they will score.
#pragma once

#include "fulltilt/recipes.h"

namespace fulltilt::recipes {

/// Makes the loss and the metrics in `options` take logits if the model gives logits. Throws for a metric of another
/// task than the model's.
TrainerOptions suited_to_outputs(TrainerOptions options, const Model& model);

/// Gives kappa the order of the classes, and throws for targets that a metric is not defined for. `options` must be
/// suited to the outputs.
TrainerOptions suited_to_targets(TrainerOptions options, const Model& model, const Dataset& data,
                                 const std::optional<Dataset>& validation = {});

/// Announces the units of the loss, if they are not the targets' own.
void announce_units(const TrainerOptions& options, const Model& model, const Dataset& data);

/// A regression's predictions as the metric of the run in `model` took them: whole grades for kappa, and none negative
/// for RMSLE. Announces any change.
Predictions as_scored(Predictions predictions, const std::filesystem::path& model);

/// The targets in their original units, example after example. Classes and labels are as the model gets them.
std::vector<double> quantities_of(const Dataset& data);

/// The loss of the model's first output, or the one that `options` replace it with. Empty if there is none.
Score loss_in(const TrainerOptions& options, const Model& model);

}  // namespace fulltilt::recipes
