// From a device's name to its back end.
#pragma once

#include "backend/backend.h"

namespace fulltilt {

/// Throws, with the reason, if the device that was asked for cannot be used.
std::unique_ptr<Backend> open_backend(const HardwareOptions& options);

}  // namespace fulltilt
