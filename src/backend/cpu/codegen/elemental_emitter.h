// Emitting a kernel's instructions for one vector of points.
#pragma once

#include "backend/cpu/codegen/function_builder.h"
#include "backend/cpu/lowering/kernel.h"

namespace fulltilt::cpu {

/// Holds the values that have been emitted so far on the way into a loop nest. Each instruction is emitted as soon as
/// its dependencies are known, which hoists it as far as possible. It is a scalar unless it varies along the last axis.
/// Each inner loop, and each unrolled vector, works on its own copy of the emitter.
class ElementalEmitter {
 public:
  ElementalEmitter(FunctionBuilder& ir, const Kernel& kernel, int64_t lanes);

  /// A copy with one more coordinate fixed. On the last axis, `coordinate` is the first lane's, and a non-null `mask`
  /// says which lanes are active.
  ElementalEmitter at(int64_t axis, llvm::Value* coordinate, llvm::Value* mask = nullptr) const;
  /// A copy with all coordinates but the last fixed, by their row-major position.
  ElementalEmitter at_row(llvm::Value* row) const;
  ElementalEmitter with_product(llvm::Value* vector) const;

  llvm::Value* vector(ValueId value) const { return ir_->splat(values_[value], lanes_); }
  llvm::Value* mask() const { return mask_; }

  /// Emits store number `store` with `value`, a vector or a scalar, `shift` elements beyond the current point's offset.
  void write(size_t store, llvm::Value* value, llvm::Value* shift = nullptr) const;
  /// Emits all the stores that are not reductions.
  void write_elements() const;
  /// Prefetches, `distance` elements beyond the current point, each input and output that has the shape of the space.
  void prefetch_elements(int64_t distance) const;
  /// Prefetches columns `first` to `last` of the rows that will be gathered from large inputs `distance` iterations
  /// later along `axis`. Beyond the end of the axis, those rows are usually the next training step's. All axes but the
  /// last must be fixed.
  void prefetch_gathered(int64_t axis, int64_t distance, llvm::Value* first, llvm::Value* last) const;

 private:
  void emit_ready();
  bool is_ready(const Instruction& instruction) const;
  llvm::Value* emit(const Instruction& instruction) const;
  llvm::Value* emit_load(const Instruction& load) const;
  /// The value of `affine` in the first lane, without the terms that are vectors.
  llvm::Value* first_lane(const Affine& affine) const;
  llvm::Value* all_lanes(const Affine& affine) const;
  bool has_vector_terms(const Affine& affine) const;
  int64_t lane_stride(const Affine& affine) const { return affine.stride(kernel_->rank() - 1); }
  llvm::Type* memory_type(DType dtype) const {
    return dtype == DType::float32 ? ir_->getFloatTy() : ir_->getIntNTy(8 * byte_size(dtype));
  }

  FunctionBuilder* ir_;
  const Kernel* kernel_;
  int64_t lanes_;
  std::vector<llvm::Value*> coordinates_;
  std::vector<llvm::Value*> values_;
  llvm::Value* mask_ = nullptr;
  llvm::Value* product_ = nullptr;
  /// Whether the coordinates may lie beyond the extents, so that loads must be clamped to their buffers.
  bool may_be_outside_ = false;
};

}  // namespace fulltilt::cpu
