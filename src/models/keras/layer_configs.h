// Layers to and from their entries in a Keras configuration.
#pragma once

#include "fulltilt/layers.h"
#include "models/keras/options.h"

namespace fulltilt::keras {

/// Nothing if the class is unknown. That, and each option that cannot be honoured, is added to `problems`.
std::optional<Layer> read_layer(const Json& entry, const std::string& name, Problems& problems);
Symbol read_input(const Json& entry, Problems& problems);

Json write_layer(const Layer& layer, const std::string& name);
Json write_input(const TensorType& example, const std::string& name);

/// `any_extent` is null.
Shape read_shape(const Json& extents);
Json write_shape(const Shape& shape);

}  // namespace fulltilt::keras
