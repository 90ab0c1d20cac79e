// A model that is stored as a Hugging Face folder.
#pragma once

#include "fulltilt/model.h"
#include "models/hub/network.h"

namespace fulltilt {

struct HubOrigin {
  Json config;
  hub::Layout layout;
  /// 0 without a head.
  int64_t outputs = 0;
  /// Whether it was opened through its run, which goes on with the head and the settings that it has.
  bool is_of_run = false;
};

namespace hub {

/// Whether the configuration is timm's, and not that of transformers.
bool is_of_timm(const Json& config);

/// With no weights and no settings.
Model make_model(const Json& config, const TokenizerPtr& tokenizer, int64_t outputs, const ModelOptions& options);

/// Of its head. One that the configuration only numbers has its number.
std::vector<std::string> label_names(const HubOrigin& origin);

/// AdamW with warm-up and decay. Biases and normalisations do not decay.
Optimizer fine_tuning_optimizer(const Model& model, double learning_rate);

}  // namespace hub
}  // namespace fulltilt
