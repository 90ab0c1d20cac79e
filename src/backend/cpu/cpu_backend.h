// The default back end: a small compiler for the host's processor.
#pragma once

#include "backend/backend.h"

namespace fulltilt::cpu {

/// With `threads` at 0, uses every available core.
std::unique_ptr<Backend> make_backend(int threads);

}  // namespace fulltilt::cpu
