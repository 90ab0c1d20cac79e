// The step that runs a generated kernel.
#pragma once

#include "backend/cpu/kernel_library.h"
#include "backend/cpu/step.h"

namespace fulltilt::cpu {

std::unique_ptr<Step> make_kernel_step(const Kernel& kernel, KernelLibrary& library, int threads);

}  // namespace fulltilt::cpu
