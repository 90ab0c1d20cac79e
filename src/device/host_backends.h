// The back ends that run on the host's own processor: as one replica, as several, or as one of mpirun's ranks.
#pragma once

#include "backend/backend.h"

namespace fulltilt {

/// Those of mpirun, unless the options say to work alone.
int64_t ranks_to_join(const HardwareOptions& options);

/// Null in a build without it.
std::unique_ptr<Backend> open_cpu(const HardwareOptions& options);
std::unique_ptr<Backend> open_reference(const HardwareOptions& options);

}  // namespace fulltilt
