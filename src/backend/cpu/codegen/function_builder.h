// Building one kernel's function: its arguments, structured control flow, and arithmetic on offsets.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

#include "backend/cpu/codegen/target.h"
#include "fulltilt/array.h"

namespace fulltilt::cpu {

class FunctionBuilder : public llvm::IRBuilder<> {
 public:
  FunctionBuilder(llvm::Module& module, int64_t buffers, const Target& target);

  llvm::Function& function() const { return *function_; }
  const Target& target() const { return target_; }
  llvm::Value* buffer(int64_t number) const { return buffers_[number]; }
  llvm::Value* scratch() const { return function_->getArg(1); }
  llvm::Value* first_task() const { return function_->getArg(2); }
  llvm::Value* last_task() const { return function_->getArg(3); }

  /// The type of an element in registers. A bool is one bit there, and a byte in memory.
  llvm::Type* type_of(DType dtype);
  static llvm::Type* vector_of(llvm::Type* element, int64_t lanes) {
    return llvm::FixedVectorType::get(element, lanes);
  }
  /// The float32 that these 16 bits stand for.
  llvm::Value* widened(llvm::Value* bfloat16);

  // Offsets and counts are 64-bit.
  llvm::Value* number(int64_t value) { return getInt64(value); }
  llvm::Value* plus(llvm::Value* a, llvm::Value* b) { return CreateNSWAdd(a, b); }
  llvm::Value* plus(llvm::Value* a, int64_t b) { return b == 0 ? a : plus(a, number(b)); }
  llvm::Value* times(llvm::Value* a, int64_t b) { return b == 1 ? a : CreateNSWMul(a, number(b)); }
  llvm::Value* smin(llvm::Value* a, llvm::Value* b) { return CreateSelect(CreateICmpSLT(a, b), a, b); }
  llvm::Value* smin(llvm::Value* a, int64_t b) { return smin(a, number(b)); }
  llvm::Value* smax(llvm::Value* a, llvm::Value* b) { return CreateSelect(CreateICmpSGT(a, b), a, b); }
  llvm::Value* bytes(llvm::Value* base, llvm::Value* offset) { return CreateGEP(getInt8Ty(), base, offset); }
  llvm::Value* floats(llvm::Value* base, llvm::Value* offset) { return CreateGEP(getFloatTy(), base, offset); }
  llvm::Value* floats(llvm::Value* base, int64_t offset) { return floats(base, number(offset)); }
  /// The coordinates of a row-major position.
  std::vector<llvm::Value*> unflatten(llvm::Value* position, const Shape& extents);

  /// Broadcasts a scalar to a vector. A vector is returned as it is.
  llvm::Value* splat(llvm::Value* value, int64_t lanes);
  /// 0, 1, 2, ... as 64-bit integers.
  llvm::Constant* lane_numbers(int64_t lanes);
  /// A mask that is true in the first `count` lanes. Null if `count` is a constant that covers all the lanes.
  llvm::Value* first_lanes(llvm::Value* count, int64_t lanes);
  /// `mask` may be null. Lanes that it leaves out are not touched, and load as zero.
  llvm::Value* load_vector(llvm::Type* type, llvm::Value* address, llvm::Value* mask);
  void store_vector(llvm::Value* value, llvm::Value* address, llvm::Value* mask);
  /// Prefetches into the L2 cache or, for writing, takes the line for this core alone. The address need not be valid.
  void prefetch(llvm::Value* address, bool is_written = false);

  /// Adds a constant array to the module, and returns its address.
  llvm::Value* table(const std::vector<int64_t>& entries);
  /// A stack slot, which SROA later promotes to a register.
  llvm::AllocaInst* variable(llvm::Value* initial);
  /// An array that starts on a cache line.
  llvm::Value* floats_on_stack(int64_t count);
  llvm::Value* read(llvm::AllocaInst* variable) { return CreateLoad(variable->getAllocatedType(), variable); }

  /// for (i = first; i < last; i += step) body(i). Values made inside cannot be used afterwards.
  void loop(llvm::Value* first, llvm::Value* last, int64_t step, llvm::function_ref<void(llvm::Value*)> body);
  /// The same, but LLVM cannot see that `i` is a counter. Its strength reduction, which takes long over a loop of many
  /// addresses, then leaves them alone. That is a loss only in a loop as tight as the micro-kernel's.
  void plain_loop(llvm::Value* first, llvm::Value* last, int64_t step, llvm::function_ref<void(llvm::Value*)> body);
  void branch(llvm::Value* condition, llvm::function_ref<void()> if_true, llvm::function_ref<void()> if_false = {});
  /// Calls `body(0)` to `body(count - 1)`, and interleaves their instructions, because a processor's out-of-order
  /// window is too short to overlap long dependency chains. The bodies must be independent, and free of loops and
  /// branches.
  void interleave(int64_t count, llvm::function_ref<void(int64_t)> body);

 private:
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(getContext(), "", function_); }

  llvm::Function* function_;
  const Target& target_;
  std::vector<llvm::Value*> buffers_;
};

}  // namespace fulltilt::cpu
