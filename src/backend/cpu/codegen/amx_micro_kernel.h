// The GEMM's micro-kernel for AMX, which holds up to 32 x 32 sums in four tile registers, and takes 16 steps along K at
// once. Both operands are packed, and filled up with zeros to a multiple of 16 steps.
#pragma once

#include "backend/cpu/codegen/amx_tiles.h"
#include "backend/cpu/codegen/gemm_operands.h"
#include "backend/cpu/codegen/k_segments.h"
#include "backend/cpu/codegen/prefetch_schedule.h"

namespace fulltilt::cpu {

class AmxMicroKernel {
 public:
  /// Configures the tile registers, at the current point of the function.
  AmxMicroKernel(FunctionBuilder& ir, const Gemm& gemm, const GemmTiling& tiling, Amx kind);

  /// Packs one K block of a tile of A, for `multiply`. The tile has MR rows if `is_full`, and otherwise MR - 1.
  void pack_a(const OperandPointer& a, const TileOrigin& tile, llvm::Value* is_full, const KRange& range);
  /// Sets the tile's MR x `columns` sums in the C buffer to the product with a packed micro-panel of B, or adds that
  /// product unless `is_first`.
  void multiply(const TileOrigin& tile, const KRange& range, llvm::Value* b, int64_t columns, llvm::Value* c_buffer,
                llvm::Value* is_first, PrefetchSchedule& prefetches);
  void release() { tiles_.release(); }

 private:
  void pack_rows(const OperandPointer& a, const TileOrigin& tile, llvm::Value* rows, const KRange& range);
  void gather_steps(const OperandPointer& a, const TileOrigin& tile, int64_t rows, const KRange& range);
  void transpose_steps(const KRange& range);
  /// Where a row of packed A has its 16 steps from `k` on.
  llvm::Value* packed_address(llvm::Value* tap, llvm::Value* k, llvm::Value* row);
  /// Where one step of a transposed A has its rows, before it is transposed.
  llvm::Value* gathered_address(llvm::Value* k, int64_t row);

  FunctionBuilder& ir_;
  const Gemm& gemm_;
  const GemmTiling& tiling_;
  llvm::Type* row_type_;
  AmxTiles tiles_;
};

}  // namespace fulltilt::cpu
