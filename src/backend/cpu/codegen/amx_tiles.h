// The eight tile registers of AMX and the instructions on them, either real or emulated.
#pragma once

#include <array>

#include "backend/cpu/codegen/function_builder.h"
#include "backend/cpu/codegen/tiling.h"

namespace fulltilt::cpu {

/// A row of a tile is `amx_side` lanes of 32 bits: float32 sums, or pairs of bfloat16. Strides are in those lanes.
class AmxTiles {
 public:
  static constexpr int count = 8;

  /// Configures each tile to have so many rows, or none if it is not used.
  AmxTiles(FunctionBuilder& ir, Amx kind, const std::array<int64_t, count>& rows);

  void zero(int tile);
  /// With `is_streamed`, the rows do not displace others from the L1 cache.
  void load(int tile, llvm::Value* address, int64_t stride, bool is_streamed = false);
  void store(int tile, llvm::Value* address, int64_t stride);
  /// c[m][n] += the dot product of the pairs a[m][k] and b[k][n], for each k.
  void multiply(int c, int a, int b);
  /// Without this, the system would save the tiles at every switch of threads.
  void release();

 private:
  llvm::Value* emulated_row(int tile, llvm::Value* row);
  void for_each_row(int tile, llvm::function_ref<void(llvm::Value*)> body);

  FunctionBuilder& ir_;
  std::array<int64_t, count> rows_;
  llvm::Type* row_type_;
  /// Null for the real registers.
  llvm::Value* emulated_ = nullptr;
};

}  // namespace fulltilt::cpu
