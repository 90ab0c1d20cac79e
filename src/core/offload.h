// Keeping variables on the disk. One of several hosts may have the memory for its shards, but not for a whole model.
#pragma once

#include "fulltilt/array.h"

namespace fulltilt {

/// It holds for the whole process, and is off until the process joins other hosts.
void set_offloading(bool is_on);
bool is_offloading();

/// While offloading is on, returns the same values mapped from a temporary file, so that the system can take their
/// memory back. An array that is small or deferred is returned as it is, and so is one that is offloaded already.
Array offloaded(const Array& array);

}  // namespace fulltilt
