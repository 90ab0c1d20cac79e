// The kinds of layer, by Keras's names.
#pragma once

#include "core/names.h"
#include "fulltilt/layers.h"

namespace fulltilt {

/// Each class's name, such as "Conv2D", and a layer of it with the default options.
const NameTable<LayerConfig>& layer_kinds();
std::string_view class_name(const LayerConfig& config);

/// Whether Keras calls it with a list of inputs.
bool is_merge(const LayerConfig& config);
/// What it can have a regularizer for.
std::vector<std::string> regularizer_roles(const LayerConfig& config);

/// "max_pooling2d" from "MaxPooling2D", by Keras's rule.
std::string snake_case(std::string_view class_name);

}  // namespace fulltilt
