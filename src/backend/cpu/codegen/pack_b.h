// Packing a KC x NC block of B into micro-panels of NR columns, each of which the micro-kernel reads contiguously.
#pragma once

#include "backend/cpu/codegen/gemm_operands.h"

namespace fulltilt::cpu {

struct BPacking {
  OperandPointer from;
  /// The leading dimension of the source, in its own elements.
  int64_t from_stride;
  llvm::Value* to;
  int64_t nr;
  /// The distance in floats between consecutive packed micro-panels.
  int64_t micro_panel_stride;
  llvm::Value* kc;
  int64_t columns;
  int64_t lanes;
};

void pack_b(FunctionBuilder& ir, const BPacking& packing);
/// Packs from a transposed B. It may write up to `lanes - 1` rows beyond KC.
void pack_b_transposed(FunctionBuilder& ir, const BPacking& packing);
/// Zeroes the packed rows from KC up to `rows`.
void clear_b_rows(FunctionBuilder& ir, const BPacking& packing, int64_t rows);

/// Transposes as many vectors as each has lanes.
std::vector<llvm::Value*> transposed_square(FunctionBuilder& ir, std::vector<llvm::Value*> rows);

}  // namespace fulltilt::cpu
