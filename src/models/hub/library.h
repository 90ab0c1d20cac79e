// The Hugging Face models whose code is in the lent `ModelLibrary`.
//
// Such a model's configuration has one more member while it is in memory, and fulltilt.json stores that member:
//
//     language         true for a causal language model
//     image_processor  the contents of preprocessor_config.json, for an image model of transformers
//     lora             the adapters' rank, the fixed_type, whether saving merges them, and the name and the checksum of
//     their base
#pragma once

#include "fulltilt/model_library.h"
#include "models/hub/network.h"

namespace fulltilt::hub {

inline constexpr const char* library_key = "fulltilt";

bool has_library();
/// Throws if none has been lent.
const ModelLibrary& library();

bool is_of_library(const Json& config);
/// Null if the model has no adapters.
Json lora_of(const Json& config);
/// The configuration without what changes when a model is moved to another folder.
Json without_places(Json config);

/// If `outputs` is 0, the network has no head.
Network wire_library_model(const Json& config, const TokenizerPtr& tokenizer, int64_t outputs);

}  // namespace fulltilt::hub
