// From a program to StableHLO.
#pragma once

#include "backend/backend.h"
#include "backend/pjrt/target.h"

namespace fulltilt::pjrt {

struct Module {
  std::string text;
  /// What the target's compiler must be told for this module.
  Settings xla_flags{};
  size_t arguments = 0;
};

/// Whether the arguments are to be passed as a tuple, as JAX does with so many. A TPU keeps the addresses of separate
/// arguments in a small memory.
inline bool takes_tuple(const Module& module, Platform platform) {
  return platform == Platform::tpu && module.arguments > 2000;
}

/// For a program that is a loop, this is the module that runs most of its trips.
Module to_stablehlo(const Program& program, const Target& target);

}  // namespace fulltilt::pjrt
