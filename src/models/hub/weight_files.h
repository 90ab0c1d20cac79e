// A folder's safetensors, whose weights have PyTorch's names and layouts.
#pragma once

#include <map>

#include "fulltilt/model.h"

namespace fulltilt::hub {

inline constexpr const char* weights_file = "model.safetensors";

/// Only a pooler may be missing. What the model has no use for, such as a head for another task, is passed over.
void read_weights(const std::filesystem::path& folder, Model& model);
/// `replacements` take the place of the model's weights of their names.
void write_weights(const std::filesystem::path& folder, const Model& model,
                   const std::map<std::string, Array>& replacements);

}  // namespace fulltilt::hub
