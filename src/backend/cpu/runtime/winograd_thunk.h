// A convolution, or one of its gradients, as Winograd's transforms around a batched GEMM.
#pragma once

#include <memory>

#include "backend/cpu/codegen/kernel_library.h"
#include "backend/cpu/codegen/winograd_tiling.h"
#include "backend/cpu/runtime/thunk.h"

namespace fulltilt::cpu {

/// It has the arguments of `kernel`, and leaves each reduction as one row for each chunk of C's transform.
std::unique_ptr<Thunk> make_winograd_thunk(const Kernel& kernel, const WinogradTiling& tiling, KernelLibrary& library,
                                           int threads);

}  // namespace fulltilt::cpu
