// Asking a device for its fastest precision, before there is a model to open a trainer with.
#pragma once

#include "fulltilt/device.h"

namespace fulltilt {

/// What `Precision::mixed` comes to on the device, or on the absent `target` unless that is empty.
Precision mixed_precision_on(HardwareOptions hardware, const std::string& target);

}  // namespace fulltilt
