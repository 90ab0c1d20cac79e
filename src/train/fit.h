// The host's loop: execute some steps, run the callbacks that are due, and again.
#pragma once

#include "train/engine.h"

namespace fulltilt {

History fit(Engine& engine, const Dataset& data, const FitOptions& options);

}  // namespace fulltilt
