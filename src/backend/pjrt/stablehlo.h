// From a program to StableHLO.
#pragma once

#include "backend/backend.h"

namespace fulltilt::pjrt {

std::string to_stablehlo(const Program& program);

}  // namespace fulltilt::pjrt
