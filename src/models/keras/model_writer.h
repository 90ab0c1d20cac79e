// The Keras configuration of a model that was wired in C++.
#pragma once

#include "formats/json.h"
#include "fulltilt/model.h"

namespace fulltilt::keras {

Json write_model_config(const Model& model);
/// Throws if Keras could not load that configuration, and the model came with none of its own.
void require_savable(const Model& model);

}  // namespace fulltilt::keras
