// Opening the back end of a device that is given by name.
#pragma once

#include "backend/backend.h"
#include "device/host.h"

namespace fulltilt {

/// Throws, with the reason, if the device that was asked for cannot be used. Warns of an accelerator that goes unused.
std::unique_ptr<Backend> open_backend(const HardwareOptions& options, Host host = Host::current());

/// "tpu" or "gpu", if the machine has one that the back end leaves unused.
std::optional<std::string> unused_accelerator(const Backend& backend);

}  // namespace fulltilt
