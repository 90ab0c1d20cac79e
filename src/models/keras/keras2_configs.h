// Turning the configurations in a Keras 2 file into those of Keras 3.
#pragma once

#include "formats/json.h"

namespace fulltilt::keras {

Json upgrade_model_config(const Json& model);
/// Throws if an upgraded configuration would compute something else than it did in Keras 2.
void require_same_meaning(const Json& model);
/// In Keras 2, a frozen model freezes its layers, whatever their own marks say.
Json with_nested_layers_frozen(Json entry, bool is_frozen = false);
/// Gives a `compile_config`.
Json upgrade_training_config(const Json& training);

}  // namespace fulltilt::keras
