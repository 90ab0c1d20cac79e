// A model from a Keras configuration. Nested models become part of the one round them.
#pragma once

#include "fulltilt/keras.h"
#include "models/keras/options.h"

namespace fulltilt::keras {

/// With its compile settings, but without weights. Throws one Error that lists everything that is not supported.
Model read_model_config(const Json& root, const std::string& keras_version, const KerasCode& code = {});

}  // namespace fulltilt::keras
