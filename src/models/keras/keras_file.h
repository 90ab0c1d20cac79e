// The `.keras` file: a zip of the configuration and of an HDF5 file with the weights and the optimizer's state.
#pragma once

#include "fulltilt/model.h"

namespace fulltilt::keras {

/// Also reads a Keras 2 file, whose weights are always read.
Model read_keras_file(const std::filesystem::path& path, bool with_weights);

/// A JSON file of the `keras_version` and, as `config`, what a `.keras` file would have in its config.json.
void write_without_weights(const std::filesystem::path& path, const Model& model, const CompileSettings& settings);
Model read_without_weights(const std::filesystem::path& path);

}  // namespace fulltilt::keras
