// The wiring of Sequential and Functional models, to and from a Keras configuration.
#pragma once

#include "formats/json.h"
#include "fulltilt/model.h"

namespace fulltilt::keras {

/// Without weights or compile settings. Throws one Error that lists every layer and option that is not supported.
Model read_model_config(const Json& root);
Json write_model_config(const Model& model);

}  // namespace fulltilt::keras
