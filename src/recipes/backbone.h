// Opening the stored model that a run starts from, with any adapters.
#pragma once

#include "fulltilt/recipes.h"

namespace fulltilt::recipes {

/// Nothing for a built-in model. With a `target`, which may be empty, the model is only to be planned for, and has no
/// weights.
std::optional<Model> open_backbone(const TrainOptions& options, const std::optional<std::string>& target = {});

/// The name or the path of the model whose weights stay fixed, if this one has adapters.
std::optional<std::string> base_of_adapters(const Model& model);
/// Says nothing of a model without adapters.
void announce_adapters(const Model& model);

/// The options as they apply to this model: labels make a classifier of a language model. Throws for what it cannot do.
TrainOptions suited_to_backbone(TrainOptions options, const std::optional<Model>& stored);

/// Whether the run trains a language model, given options that are suited to it.
bool trains_language(const TrainOptions& options, const std::optional<Model>& stored);

/// Packs a language model's texts into rows, and announces them under `topic`.
Dataset packed_rows(const Dataset& texts, std::string_view topic);

}  // namespace fulltilt::recipes
