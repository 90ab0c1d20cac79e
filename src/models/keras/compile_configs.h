// The `compile_config` of a Keras model: its optimizer, and which losses and metrics go with which outputs.
#pragma once

#include "formats/json.h"
#include "fulltilt/keras.h"
#include "models/model_contents.h"

namespace fulltilt::keras {

struct CompileConfig {
  CompileSettings settings;
  UnsupportedSettings unsupported;
};

CompileConfig read_compile_config(const Json& config, const std::vector<std::string>& output_names,
                                  const KerasCode& code);
/// Leaves out a loss or a metric that is a function of the user's.
Json write_compile_config(const CompileSettings& settings, size_t outputs);

}  // namespace fulltilt::keras
