// How a timm folder's pretrained_cfg says that images are resized.
#pragma once

#include "formats/image.h"
#include "formats/json.h"

namespace fulltilt::hub {

Framing timm_framing(const Json& pretrained_cfg);
void set_timm_framing(Json& pretrained_cfg, const Framing& framing);

}  // namespace fulltilt::hub
