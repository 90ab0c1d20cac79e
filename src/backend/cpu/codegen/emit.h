// From a kernel to LLVM IR.
#pragma once

#include "backend/cpu/codegen/target.h"
#include "backend/cpu/lowering/kernel.h"

namespace llvm {
class Function;
class Module;
}  // namespace llvm

namespace fulltilt::cpu {

class FunctionBuilder;

/// Adds a function with the signature of KernelFunction.
llvm::Function& emit_kernel(llvm::Module& module, const Kernel& kernel, const Target& target);

void emit_loop_nest(FunctionBuilder& ir, const Kernel& kernel, const Target& target);
void emit_gemm(FunctionBuilder& ir, const Kernel& kernel, const Gemm& gemm, const Target& target);
void emit_depthwise(FunctionBuilder& ir, const Kernel& kernel, const Depthwise& depthwise, const Target& target);
void emit_transform(FunctionBuilder& ir, const Kernel& kernel, const TileTransform& transform, const Target& target);

}  // namespace fulltilt::cpu
