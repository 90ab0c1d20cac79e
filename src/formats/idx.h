// The IDX format of MNIST and its relatives.
#pragma once

#include "formats/byte_source.h"
#include "fulltilt/array.h"

namespace fulltilt {

Array read_idx(ByteSource& source);

}  // namespace fulltilt
