// Compiled programs on disk, and what decides whether one may be used again.
#pragma once

#include "backend/pjrt/stablehlo.h"
#include "core/disk_cache.h"

namespace fulltilt::pjrt {

extern const DiskCache program_cache;

std::string flags_in_environment();
/// The part of a key for the flags in the environment, and for the processor or the GPU's driver and libraries.
std::string machine_key(Platform platform);
bool may_be_cached(const Module& module);

}  // namespace fulltilt::pjrt
