// Keeping variables on the disk. One of several hosts may have the memory for its shards, but not for a whole model.
#pragma once

#include "fulltilt/array.h"

namespace fulltilt {

/// It holds for the whole process, and is off until the process joins other hosts.
void set_offloading(bool is_on);
bool is_offloading();

/// The same values mapped from a temporary file, so that the system can take their memory back. An array that is small
/// or deferred is returned as it is, and so is one that is on the disk already.
Array on_disk(const Array& array);
/// `on_disk` while offloading is on, and otherwise the array itself.
Array offloaded(const Array& array);

}  // namespace fulltilt
