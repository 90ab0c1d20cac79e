// Layers to and from their entries in a Keras configuration.
#pragma once

#include "fulltilt/layers.h"
#include "models/keras/options.h"

namespace fulltilt::keras {

/// Returns nothing if the class is unknown. An unknown class, and each unsupported option, is added to `problems`.
std::optional<Layer> read_layer(const Json& entry, const std::string& name, Problems& problems);
/// An entry that stands for one of `layers`; see `KerasCode`.
Layer read_imported_layer(const Json& entry, const std::string& name, const std::vector<Imported>& layers,
                          Problems& problems);
/// The last step of a TimeDistributed: an Identity with the wrapper's own options, such as its activity regularizer.
Layer read_wrapper_output(const Json& entry, const std::string& name, Problems& problems);
Symbol read_input(const Json& entry, Problems& problems);

Json write_layer(const Layer& layer, const std::string& name);
Json write_input(const TensorType& example, const std::string& name);

/// In JSON, `any_extent` is written as null.
Shape read_shape(const Json& extents);
Json write_shape(const Shape& shape);

}  // namespace fulltilt::keras
