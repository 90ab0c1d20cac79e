#include "backend/cpu/codegen/gemm_operands.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "backend/cpu/codegen/float_functions.h"
#include "backend/cpu/codegen/tiling.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;

/// Loads `count` bfloat16 values, each into the lower half of a lane. A masked load of 16-bit elements needs AVX-512,
/// so this loads a shorter vector instead.
Value* load_halves(FunctionBuilder& ir, Value* address, int64_t lanes, int64_t count) {
  const auto read = static_cast<unsigned>(std::min(count, lanes));
  Value* halves = ir.load_vector(FunctionBuilder::vector_of(ir.getInt16Ty(), read), address, nullptr);
  std::vector<int> picks(lanes);
  for (unsigned lane = 0; lane < lanes; ++lane) picks[lane] = static_cast<int>(std::min(lane, read));
  halves = ir.CreateShuffleVector(halves, llvm::Constant::getNullValue(halves->getType()), picks);
  return ir.CreateZExt(halves, FunctionBuilder::vector_of(ir.getInt32Ty(), lanes));
}

Value* line_of_zeros(FunctionBuilder& ir) {
  llvm::Type* type = llvm::ArrayType::get(ir.getFloatTy(), line_floats);
  auto* zeros = llvm::cast<llvm::GlobalVariable>(ir.function().getParent()->getOrInsertGlobal("zeros", type));
  zeros->setInitializer(llvm::Constant::getNullValue(type));
  zeros->setConstant(true);
  zeros->setLinkage(llvm::GlobalValue::PrivateLinkage);
  return zeros;
}

}  // namespace

OperandPointer OperandPointer::plus(FunctionBuilder& ir, Value* offset) const {
  return {ir.CreateGEP(pair_distance == 0 ? ir.getFloatTy() : ir.getInt16Ty(), address, offset), pair_distance, end};
}

Value* OperandPointer::load(FunctionBuilder& ir, int64_t lanes, int64_t count) const {
  llvm::Type* type = FunctionBuilder::vector_of(ir.getFloatTy(), lanes);
  if (pair_distance == 0) return ir.load_vector(type, address, ir.first_lanes(ir.number(count), lanes));
  Value* other = plus(ir, pair_distance).address;
  if (end != nullptr) other = ir.CreateSelect(ir.CreateICmpULT(other, end), other, line_of_zeros(ir));
  Value* upper = ir.CreateShl(load_halves(ir, other, lanes, count), 16);
  return ir.CreateBitCast(ir.CreateOr(load_halves(ir, address, lanes, count), upper), type);
}

void OperandPointer::prefetch_ahead(FunctionBuilder& ir, int64_t row_stride, int64_t count) const {
  constexpr int64_t rows_ahead = 8;
  for (int64_t i = 0; i < count; i += pair_distance == 0 ? line_floats : 2 * line_floats) {
    ir.prefetch(plus(ir, (rows_ahead * row_stride) + i).address);
    if (pair_distance != 0) ir.prefetch(plus(ir, (rows_ahead * row_stride) + i + pair_distance).address);
  }
}

std::vector<LanePart> lane_parts(bool is_paired, bool has_fast_bfloat16, int64_t lanes) {
  if (!is_paired) return {LanePart::whole_float};
  if (has_fast_bfloat16 && lanes >= 4) return {LanePart::whole_pair};
  return {LanePart::upper_half, LanePart::lower_half};
}

Value* take_part(FunctionBuilder& ir, LanePart part, Value* operand) {
  if (part == LanePart::whole_float || part == LanePart::whole_pair) return operand;
  // Without the fence, LLVM extracts the half before the broadcast, which can then no longer be folded into the load.
  operand = ir.CreateArithmeticFence(operand, operand->getType());
  Value* bits = ir.CreateBitCast(operand, operand->getType()->getWithNewType(ir.getInt32Ty()));
  return ir.CreateBitCast(part == LanePart::upper_half ? ir.CreateAnd(bits, 0xffff0000) : ir.CreateShl(bits, 16),
                          operand->getType());
}

Value* multiply_accumulate(FunctionBuilder& ir, LanePart part, Value* a, Value* b, Value* sums) {
  if (part != LanePart::whole_pair) return FloatFunctions(ir, sums->getType()).multiply_add(a, b, sums);
  const int64_t lanes = llvm::cast<llvm::FixedVectorType>(sums->getType())->getNumElements();
  const llvm::Intrinsic::ID instruction = lanes == 4   ? llvm::Intrinsic::x86_avx512bf16_dpbf16ps_128
                                          : lanes == 8 ? llvm::Intrinsic::x86_avx512bf16_dpbf16ps_256
                                                       : llvm::Intrinsic::x86_avx512bf16_dpbf16ps_512;
  llvm::Type* halves = FunctionBuilder::vector_of(ir.getBFloatTy(), 2 * lanes);
  return ir.CreateIntrinsic(instruction, {}, {sums, ir.CreateBitCast(a, halves), ir.CreateBitCast(b, halves)});
}

}  // namespace fulltilt::cpu
