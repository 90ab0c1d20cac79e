// From a device's name to its back end.
#pragma once

#include "backend/backend.h"
#include "device/host.h"

namespace fulltilt {

/// Throws, with the reason, if the device that was asked for cannot be used. Warns of an accelerator that goes unused.
std::unique_ptr<Backend> open_backend(const HardwareOptions& options, Host host = Host::current());

}  // namespace fulltilt
