// Changing a Keras model through its configuration, so that it can still be saved for Keras.
#pragma once

#include <set>

#include "fulltilt/model.h"

namespace fulltilt::keras {

/// `head` takes the place of a last Dense layer. A model that ends in features is pooled, and has `head` added.
/// The new model has the other weights, and no settings.
Model with_new_head(const Model& model, const Dense& head, uint64_t seed);

/// The configuration, with those layers frozen and no others.
std::string with_layers_frozen(const std::string& config, const std::set<std::string>& layers);

}  // namespace fulltilt::keras
