// Small products in bfloat16 that show whether this processor's instructions for it work, and how fast they are.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/codegen/target.h"

namespace fulltilt::cpu {

/// Asks the system for the tile registers, and checks a product on them. Returns why AMX cannot be used, or else an
/// empty string.
std::string obstacle_to_amx(const Target& target);

/// How many times as fast as in float32 one core computes a product in bfloat16, on operands in its caches.
double measure_bfloat16_speedup(const Target& target, ProductSize size);

}  // namespace fulltilt::cpu
