// The back end for a runtime that another library holds: the same StableHLO as for a plugin, on that library's client.
#pragma once

#include "backend/backend.h"
#include "fulltilt/runtime.h"

namespace fulltilt::pjrt {

std::unique_ptr<Backend> make_borrowed_backend(std::shared_ptr<Runtime> runtime, const HardwareOptions& options,
                                               std::optional<int> cuda_driver_version);

}  // namespace fulltilt::pjrt
