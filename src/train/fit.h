// The host's loop: execute some steps, run the callbacks that are due, and again.
#pragma once

#include "train/engine.h"

namespace fulltilt {

/// Throws if an option is out of range, or at odds with another or with the data, which may be null.
void require_valid(const FitOptions& options, const Engine& engine, const Dataset* data);

History fit(Engine& engine, const Dataset& data, const FitOptions& options);

}  // namespace fulltilt
