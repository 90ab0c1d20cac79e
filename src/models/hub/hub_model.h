// A model that is stored as a Hugging Face folder.
#pragma once

#include "fulltilt/model.h"
#include "models/hub/network.h"
#include "models/hub/pooling.h"

namespace fulltilt {

struct HubOrigin {
  Json config;
  hub::Layout layout;
  /// The number of the head's outputs, or 0 without a head.
  int64_t outputs = 0;
  /// Whether the model was opened through its run folder, and so keeps its head and its settings.
  bool is_of_run = false;
  /// For a text encoder without a head.
  hub::Pooling pooling{};
  /// Set once a block that takes the mean over the tokens has left `layout.blocks`; see `hub::last_block_prefix`.
  std::string mean_block{};
};

namespace hub {

/// Whether the configuration is timm's, and not that of transformers.
bool is_of_timm(const Json& config);

/// Builds the network that `config` describes, without weights or compile settings.
Model make_model(const Json& config, const TokenizerPtr& tokenizer, int64_t outputs, const ModelOptions& options);

/// The name of each of the head's outputs. An output that the configuration does not name gets its number.
std::vector<std::string> label_names(const HubOrigin& origin);

/// AdamW with warm-up and decay. Biases and normalisations do not decay.
Optimizer fine_tuning_optimizer(const Model& model, double learning_rate);

}  // namespace hub
}  // namespace fulltilt
