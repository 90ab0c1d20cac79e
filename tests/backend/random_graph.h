// Seeded random graphs, which mix the primitives in ways that nobody would think of.
#pragma once

#include "backend/backend.h"

namespace fulltilt::test {

struct RandomProgram {
  Program program;
  std::vector<Array> arguments;
};

/// Its values stay of moderate size and vary continuously with its arguments, so rounding cannot flip a result.
RandomProgram random_program(uint64_t seed);

}  // namespace fulltilt::test
