// The settings of a model's adapters; see library.h.
#pragma once

#include "formats/json.h"
#include "fulltilt/pretrained.h"

namespace fulltilt::hub {

/// For the model `name` in `folder`. `saved` is null, unless that has adapters already, which then keep their base.
Json lora_settings(const std::filesystem::path& folder, const std::string& name, const Json& saved,
                   const LoraOptions& lora);

}  // namespace fulltilt::hub
