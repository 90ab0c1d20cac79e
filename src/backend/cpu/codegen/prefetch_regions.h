// Choosing what a GEMM prefetches: the parts that it will soon touch of buffers that are too large for the L2 cache.
#pragma once

#include "backend/cpu/codegen/gemm_operands.h"
#include "backend/cpu/codegen/prefetch_schedule.h"
#include "backend/cpu/codegen/tiling.h"

namespace fulltilt::cpu {

/// Where the GEMM's loops stand as the micro-kernel starts on one MR x NR tile of C.
struct TilePosition {
  /// The start of the task's matrix in A.
  OperandPointer a;
  /// The start of the current block of B, before packing.
  OperandPointer b;
  /// The offset in C of the tile's first element.
  llvm::Value* result;
  llvm::Value* block_start;
  llvm::Value* is_last_block;
  llvm::Value* tile_in_chunk;
  llvm::Value* row_block;
  llvm::Value* micro_panel;
  int64_t micro_panel_columns;
  int64_t panel_columns;
  /// With `Gemm::may_keep_b`: whether B has been packed by an earlier run, and the start of its current block there.
  llvm::Value* is_b_kept = nullptr;
  llvm::Value* kept_b = nullptr;
};

/// The regions for one run of the micro-kernel: what its epilogue touches, and its shares of A's next tiles and B's
/// next block.
std::vector<PrefetchRegion> prefetch_regions(FunctionBuilder& ir, const Kernel& kernel, const Gemm& gemm,
                                             const GemmTiling& tiling, const TilePosition& here);

}  // namespace fulltilt::cpu
