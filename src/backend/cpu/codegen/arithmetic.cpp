#include "backend/cpu/codegen/arithmetic.h"

#include <llvm/IR/IntrinsicsX86.h>

#include "backend/cpu/codegen/float_functions.h"
#include "core/check.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

/// LLVM's own saturating conversion works a lane at a time on x86.
Value* saturated_int32(FunctionBuilder& ir, Value* x, llvm::Type* type) {
  const auto is = [&](llvm::CmpInst::Predicate relation, double limit) {
    return ir.CreateFCmp(relation, x, llvm::ConstantFP::get(x->getType(), limit));
  };
  const auto number = [&](int64_t value) { return llvm::ConstantInt::getSigned(type, value); };
  Value* inside = ir.CreateSelect(ir.CreateFCmpUNO(x, x), number(0), ir.CreateFPToSI(x, type));
  return ir.CreateSelect(is(llvm::CmpInst::FCMP_OGE, 0x1p31), number(INT32_MAX),
                         ir.CreateSelect(is(llvm::CmpInst::FCMP_OLT, -0x1p31), number(INT32_MIN), inside));
}

/// Rounds to nearest, with ties to even.
Value* rounded_to_bfloat16(FunctionBuilder& ir, Value* x) {
  constexpr int64_t avx512_lanes = 16;
  if (ir.target().has_bfloat16 && x->getType() == FunctionBuilder::vector_of(ir.getFloatTy(), avx512_lanes)) {
    Value* halves = ir.CreateIntrinsic(intrinsic::x86_avx512bf16_cvtneps2bf16_512, {}, {x});
    return ir.widened(ir.CreateBitCast(halves, x->getType()->getWithNewType(ir.getInt16Ty())));
  }
  Value* bits = ir.CreateBitCast(x, x->getType()->getWithNewType(ir.getInt32Ty()));
  Value* bias = ir.CreateAdd(ir.CreateAnd(ir.CreateLShr(bits, 16), 1), llvm::ConstantInt::get(bits->getType(), 0x7fff));
  Value* rounded = ir.CreateBitCast(ir.CreateAnd(ir.CreateAdd(bits, bias), 0xffff0000), x->getType());
  return ir.CreateSelect(ir.CreateFCmpUNO(x, x), llvm::ConstantFP::getQNaN(x->getType()), rounded);
}

Value* convert(FunctionBuilder& ir, Value* x, DType from, DType to) {
  if (from == DType::bfloat16) return x;
  if (to == DType::bfloat16) return rounded_to_bfloat16(ir, x);
  llvm::Type* type = x->getType()->getWithNewType(ir.type_of(to));
  Value* zero = llvm::Constant::getNullValue(x->getType());
  if (to == DType::boolean) return from == DType::float32 ? ir.CreateFCmpUNE(x, zero) : ir.CreateICmpNE(x, zero);
  if (to == DType::float32) return from == DType::int32 ? ir.CreateSIToFP(x, type) : ir.CreateUIToFP(x, type);
  if (from != DType::float32) return ir.CreateZExtOrTrunc(x, type);
  if (to == DType::int32) return saturated_int32(ir, x, type);
  return ir.CreateIntrinsic(intrinsic::fptoui_sat, {type, x->getType()}, {x});
}

Value* float_primitive(FunctionBuilder& ir, Op op, Value* a, Value* b) {
  const FloatFunctions math(ir, a->getType());
  Value* zero = math.number(0);
  Value* one = math.number(1);
  switch (op) {
    case Op::Negate: return ir.CreateFNeg(a);
    case Op::Abs: return ir.CreateUnaryIntrinsic(intrinsic::fabs, a);
    case Op::Sign:
      return ir.CreateSelect(ir.CreateFCmpONE(a, zero), ir.CreateBinaryIntrinsic(intrinsic::copysign, one, a), a);
    case Op::Floor: return ir.CreateUnaryIntrinsic(intrinsic::floor, a);
    case Op::Sqrt: return math.sqrt(a);
    case Op::Rsqrt: return ir.CreateFDiv(one, math.sqrt(a));
    case Op::Exp: return math.exp(a);
    case Op::Expm1: return math.expm1(a);
    case Op::Log: return math.log(a);
    case Op::Log1p: return math.log1p(a);
    case Op::Tanh: return math.tanh(a);
    case Op::Erf: return math.erf(a);
    case Op::Logistic: return ir.CreateFDiv(one, ir.CreateFAdd(one, math.exp(ir.CreateFNeg(a))));
    case Op::Relu: return ir.CreateSelect(ir.CreateFCmpOLT(a, zero), zero, a);
    // These four call the C library for each lane. Training mostly uses them on scalars, for schedules and step sizes.
    case Op::Sin: return ir.CreateUnaryIntrinsic(intrinsic::sin, a);
    case Op::Cos: return ir.CreateUnaryIntrinsic(intrinsic::cos, a);
    case Op::Power: return ir.CreateBinaryIntrinsic(intrinsic::pow, a, b);
    case Op::Remainder: return ir.CreateFRem(a, b);
    case Op::Add: return ir.CreateFAdd(a, b);
    case Op::Subtract: return ir.CreateFSub(a, b);
    case Op::Multiply: return ir.CreateFMul(a, b);
    case Op::Divide: return ir.CreateFDiv(a, b);
    case Op::Maximum:
    case Op::Minimum: {
      Value* wins = op == Op::Maximum ? ir.CreateFCmpOGT(a, b) : ir.CreateFCmpOLT(a, b);
      return ir.CreateSelect(ir.CreateFCmpUNO(a, a), a, ir.CreateSelect(wins, a, b));
    }
    case Op::Equal: return ir.CreateFCmpOEQ(a, b);
    case Op::NotEqual: return ir.CreateFCmpUNE(a, b);
    case Op::Less: return ir.CreateFCmpOLT(a, b);
    case Op::LessEqual: return ir.CreateFCmpOLE(a, b);
    default: fault("not a float32 primitive");
  }
}

/// The processor traps on a zero divisor, and on the lowest integer over -1.
Value* integer_quotient(FunctionBuilder& ir, bool is_signed, Value* a, Value* b) {
  Value* all_ones = llvm::Constant::getAllOnesValue(a->getType());
  Value* one = llvm::ConstantInt::get(a->getType(), 1);
  Value* by_zero = ir.CreateIsNull(b);
  Value* divisor = ir.CreateSelect(by_zero, one, b);
  if (!is_signed) return ir.CreateSelect(by_zero, all_ones, ir.CreateUDiv(a, divisor));
  Value* negates = ir.CreateICmpEQ(b, all_ones);
  Value* quotient = ir.CreateSDiv(a, ir.CreateSelect(negates, one, divisor));
  return ir.CreateSelect(by_zero, all_ones, ir.CreateSelect(negates, ir.CreateNeg(a), quotient));
}

Value* integer_primitive(FunctionBuilder& ir, Op op, bool is_signed, Value* a, Value* b) {
  Value* zero = llvm::Constant::getNullValue(a->getType());
  switch (op) {
    case Op::Negate: return ir.CreateNeg(a);
    case Op::Abs: return ir.CreateBinaryIntrinsic(intrinsic::abs, a, ir.getFalse());
    case Op::Sign: return ir.CreateOr(ir.CreateAShr(a, 31), ir.CreateZExt(ir.CreateIsNotNull(a), a->getType()));
    case Op::Add: return ir.CreateAdd(a, b);
    case Op::Subtract: return ir.CreateSub(a, b);
    case Op::Multiply: return ir.CreateMul(a, b);
    case Op::Divide: return integer_quotient(ir, is_signed, a, b);
    case Op::Maximum: return ir.CreateBinaryIntrinsic(is_signed ? intrinsic::smax : intrinsic::umax, a, b);
    case Op::Minimum: return ir.CreateBinaryIntrinsic(is_signed ? intrinsic::smin : intrinsic::umin, a, b);
    case Op::MultiplyHigh: {
      llvm::Type* wide = a->getType()->getWithNewBitWidth(64);
      return ir.CreateTrunc(ir.CreateLShr(ir.CreateMul(ir.CreateZExt(a, wide), ir.CreateZExt(b, wide)), 32),
                            a->getType());
    }
    case Op::And: return ir.CreateAnd(a, b);
    case Op::Or: return ir.CreateOr(a, b);
    case Op::Xor: return ir.CreateXor(a, b);
    case Op::ShiftLeft:
    case Op::ShiftRight:
      return ir.CreateSelect(ir.CreateICmpULT(b, llvm::ConstantInt::get(a->getType(), 32)),
                             op == Op::ShiftLeft ? ir.CreateShl(a, b) : ir.CreateLShr(a, b), zero);
    case Op::Equal: return ir.CreateICmpEQ(a, b);
    case Op::NotEqual: return ir.CreateICmpNE(a, b);
    case Op::Less: return is_signed ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
    case Op::LessEqual: return is_signed ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
    default: fault("not an integer primitive");
  }
}

}  // namespace

Value* emit_primitive(FunctionBuilder& ir, Op op, DType from, DType to, llvm::ArrayRef<Value*> operands) {
  if (op == Op::Select) return ir.CreateSelect(operands[0], operands[1], operands[2]);
  if (op == Op::Convert) return convert(ir, operands[0], from, to);
  if (op == Op::Bitcast) return ir.CreateBitCast(operands[0], operands[0]->getType()->getWithNewType(ir.type_of(to)));
  if (from == DType::float32) return float_primitive(ir, op, operands.front(), operands.back());
  return integer_primitive(ir, op, from == DType::int32, operands.front(), operands.back());
}

}  // namespace fulltilt::cpu
