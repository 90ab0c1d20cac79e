// Loading and multiplying the operands of a GEMM. Each step along K takes 32 bits: a float32, or a pair of bfloat16.
#pragma once

#include "backend/cpu/codegen/function_builder.h"

namespace fulltilt::cpu {

/// A pointer into A or B.
struct OperandPointer {
  llvm::Value* address;
  /// Zero where each 32 bits are contiguous. Otherwise the elements are bfloat16, and each one's partner lies this many
  /// elements further on.
  int64_t pair_distance = 0;
  /// If not null, partners at or beyond this address are not read, and count as zero.
  llvm::Value* end = nullptr;

  int64_t element_bytes() const { return pair_distance == 0 ? 4 : 2; }
  /// This pointer, advanced by `offset` elements.
  OperandPointer plus(FunctionBuilder& ir, llvm::Value* offset) const;
  OperandPointer plus(FunctionBuilder& ir, int64_t offset) const { return plus(ir, ir.number(offset)); }
  /// Loads a vector, reading only its first `count` lanes. A pair of bfloat16 is bit-cast to one float lane.
  llvm::Value* load(FunctionBuilder& ir, int64_t lanes, int64_t count) const;
  /// Prefetches `count` elements of a later row, because the hardware prefetcher does not follow large strides.
  void prefetch_ahead(FunctionBuilder& ir, int64_t row_stride, int64_t count) const;
};

/// The part of each 32-bit lane that one multiply-add instruction uses.
enum class LanePart : uint8_t { whole_float, whole_pair, upper_half, lower_half };

/// The multiply-adds of one step along K. Without a fast vdpbf16ps a pair takes two, in the order in which it adds.
std::vector<LanePart> lane_parts(bool is_paired, bool has_fast_bfloat16, int64_t lanes);

llvm::Value* take_part(FunctionBuilder& ir, LanePart part, llvm::Value* operand);
/// Returns sums + a * b, where `a` and `b` come from `take_part`.
llvm::Value* multiply_accumulate(FunctionBuilder& ir, LanePart part, llvm::Value* a, llvm::Value* b, llvm::Value* sums);

}  // namespace fulltilt::cpu
