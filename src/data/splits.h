// How much data is held out for validation by default.
#pragma once

#include "fulltilt/data.h"

namespace fulltilt {

/// The fraction to hold out where none is given: a fifth, or a tenth of a large data set.
double usual_hold_out(const Dataset& data);

/// Whether `hold_out` would leave examples on both sides.
bool can_hold_out(const Dataset& data, double fraction, uint64_t seed);

}  // namespace fulltilt
