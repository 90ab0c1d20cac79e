#include "backend/cpu/codegen/float_functions.h"

#include <llvm/IR/IntrinsicsX86.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

namespace fulltilt::cpu {
namespace {

using llvm::Value;

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr int mantissa_bits = 23;
// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr double ln2_high = 355.0 / 512;
constexpr double ln2_low = std::numbers::ln2 - ln2_high;

}  // namespace

Value* FloatFunctions::multiply_add(Value* a, Value* b, Value* c) const {
  return ir_.CreateIntrinsic(llvm::Intrinsic::fmuladd, {type_}, {a, b, c});
}

Value* FloatFunctions::polynomial(Value* x, llvm::ArrayRef<double> coefficients) const {
  Value* total = number(coefficients.back());
  for (const double coefficient : llvm::reverse(coefficients.drop_back()))
    total = multiply_add(total, x, number(coefficient));
  return total;
}

Value* FloatFunctions::at_most(Value* x, double bound) const {
  return ir_.CreateSelect(ir_.CreateFCmpOGT(x, number(bound)), number(bound), x);
}

Value* FloatFunctions::at_least(Value* x, double bound) const {
  return ir_.CreateSelect(ir_.CreateFCmpOLT(x, number(bound)), number(bound), x);
}

bool FloatFunctions::is_avx512() const {
  constexpr int64_t avx512_lanes = 16;
  return type_ == FunctionBuilder::vector_of(ir_.getFloatTy(), avx512_lanes);
}

Value* FloatFunctions::sqrt(Value* x) const {
  if (!is_avx512() || ir_.target().has_fast_sqrt) return ir_.CreateUnaryIntrinsic(llvm::Intrinsic::sqrt, x);
  // vsqrtps occupies the divider for up to 20 cycles, and Adam needs the divider for a quotient too. Two Newton steps
  // from an estimate round as vsqrtps does, unless x is so small that the last residual is flushed to zero.
  Value* estimate = ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_rsqrt14_ps_512, {}, {x, x, ir_.getInt16(0xffff)});
  Value* root = ir_.CreateFMul(x, estimate);
  Value* slope = ir_.CreateFMul(estimate, number(0.5));
  Value* error = multiply_add(ir_.CreateFNeg(root), slope, number(0.5));
  root = multiply_add(root, error, root);
  slope = multiply_add(slope, error, slope);
  root = multiply_add(multiply_add(ir_.CreateFNeg(root), root, x), slope, root);
  // vfixupimmps takes a table of four bits for each class of x. Both zeros and infinity are their own roots.
  constexpr int64_t exceptions = 0x0010'0100;
  return ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_fixupimm_ps_512, {},
                             {root, x, integer(exceptions), ir_.getInt32(0), ir_.getInt16(0xffff), ir_.getInt32(4)});
}

FloatFunctions::Exponential FloatFunctions::split_exponential(Value* x) const {
  // Beyond these bounds the result is 0 or infinity all the same.
  Value* bounded = at_least(at_most(x, 89), -104);
  // Adding 1.5 * 2^23 rounds to an integer, and leaves that integer in the low bits.
  constexpr float rounder = 0x1.8p23F;
  Value* shifted = multiply_add(bounded, number(std::numbers::log2e), number(rounder));
  Value* n = ir_.CreateFSub(shifted, number(rounder));
  Value* r = multiply_add(n, number(-ln2_low), multiply_add(n, number(-ln2_high), bounded));
  Value* series = polynomial(r, {1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040});
  return {n, ir_.CreateSub(ir_.CreateBitCast(shifted, integer_type()), integer(std::bit_cast<int32_t>(rounder))),
          multiply_add(ir_.CreateFMul(r, r), series, r)};
}

Value* FloatFunctions::joined(const Exponential& parts) const {
  if (is_avx512()) {
    Value* mantissa = ir_.CreateFAdd(parts.excess, number(1));
    return ir_.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512, {},
                               {mantissa, parts.power, mantissa, ir_.getInt16(0xffff), ir_.getInt32(4)});
  }
  const auto two_to = [&](Value* power) {
    return ir_.CreateBitCast(ir_.CreateShl(ir_.CreateAdd(power, integer(127)), mantissa_bits), type_);
  };
  // The scale is applied in two halves, because 2^power alone may lie outside float32 where the result does not.
  Value* half = ir_.CreateAShr(parts.integer_power, 1);
  Value* scale = two_to(half);
  return ir_.CreateFMul(multiply_add(parts.excess, scale, scale), two_to(ir_.CreateSub(parts.integer_power, half)));
}

Value* FloatFunctions::exp(Value* x) const { return joined(split_exponential(x)); }

Value* FloatFunctions::expm1(Value* x) const {
  const Exponential parts = split_exponential(x);
  return ir_.CreateSelect(ir_.CreateFCmpOEQ(parts.power, number(0)), parts.excess,
                          ir_.CreateFSub(joined(parts), number(1)));
}

Value* FloatFunctions::log(Value* x) const {
  // x = 2^e * m with m between sqrt(1/2) and sqrt(2), and ln m = 2 atanh(s) for s = (m - 1) / (m + 1).
  Value* bits = ir_.CreateBitCast(x, integer_type());
  Value* lowest_m = integer(std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2));
  Value* exponent = ir_.CreateAShr(ir_.CreateSub(bits, lowest_m), mantissa_bits);
  Value* m = ir_.CreateBitCast(ir_.CreateSub(bits, ir_.CreateShl(exponent, mantissa_bits)), type_);
  Value* s = ir_.CreateFDiv(ir_.CreateFSub(m, number(1)), ir_.CreateFAdd(m, number(1)));
  Value* log_m = ir_.CreateFMul(s, polynomial(ir_.CreateFMul(s, s), {2, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9}));
  Value* e = ir_.CreateSIToFP(exponent, type_);
  Value* result = multiply_add(e, number(ln2_high), multiply_add(e, number(ln2_low), log_m));
  result = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, number(infinity)), x, result);
  result = ir_.CreateSelect(ir_.CreateFCmpOEQ(x, number(0)), number(-infinity), result);
  return ir_.CreateSelect(ir_.CreateFCmpULT(x, number(0)), llvm::ConstantFP::getNaN(type_), result);
}

Value* FloatFunctions::log1p(Value* x) const {
  // The ratio makes up for what rounding 1 + x lost.
  Value* sum = ir_.CreateFAdd(x, number(1));
  Value* result = ir_.CreateFMul(log(sum), ir_.CreateFDiv(x, ir_.CreateFSub(sum, number(1))));
  return ir_.CreateSelect(ir_.CreateOr(ir_.CreateFCmpOEQ(sum, number(1)), ir_.CreateFCmpOEQ(x, number(infinity))), x,
                          result);
}

Value* FloatFunctions::tanh(Value* x) const {
  Value* size = at_most(ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x), 10);
  Value* grown = expm1(ir_.CreateFAdd(size, size));
  return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, ir_.CreateFDiv(grown, ir_.CreateFAdd(grown, number(2))),
                                   x);
}

Value* FloatFunctions::look_up(Value* index, llvm::ArrayRef<float> table) const {
  const auto half = [&](llvm::ArrayRef<float> entries) {
    return llvm::ConstantDataVector::get(ir_.getContext(), entries);
  };
  return ir_.CreateIntrinsic(
      llvm::Intrinsic::x86_avx512_vpermi2var_ps_512, {},
      {half(table.take_front(table.size() / 2)), index, half(table.take_back(table.size() / 2))});
}

// Taylor's series about the nearest of 32 points takes half the instructions of the formula below.
Value* FloatFunctions::erf_by_pieces(Value* x) const {
  constexpr size_t pieces = 32;
  constexpr double width = 0.125;
  constexpr size_t terms = 6;
  std::array<std::array<float, pieces>, terms> coefficients{};
  // The last piece is exactly 1, so that GELU and its derivative reach zero.
  coefficients.front().back() = 1;
  for (size_t piece = 0; piece + 1 < pieces; ++piece) {
    const double centre = static_cast<double>(piece) * width;
    std::array<double, terms> series{std::erf(centre), 2 * std::numbers::inv_sqrtpi * std::exp(-centre * centre)};
    // This follows from erf'' = -2 x erf'.
    for (size_t n = 2; n < terms; ++n) {
      const auto order = static_cast<double>(n);
      series.at(n) = -2 * ((centre * series.at(n - 1)) + ((order - 2) / (order - 1) * series.at(n - 2))) / order;
    }
    for (size_t n = 0; n < terms; ++n) coefficients.at(n).at(piece) = static_cast<float>(series.at(n));
  }
  Value* size = at_most(ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x), (pieces - 0.51) * width);
  // Adding this rounds to a multiple of the width, and leaves the piece's number in the low bits.
  Value* rounder = number(0x1.8p23 * width);
  Value* shifted = ir_.CreateFAdd(size, rounder);
  Value* offset = ir_.CreateFSub(size, ir_.CreateFSub(shifted, rounder));
  Value* piece = ir_.CreateBitCast(shifted, integer_type());
  Value* total = look_up(piece, coefficients.back());
  for (size_t n = terms - 1; n-- > 0;) total = multiply_add(total, offset, look_up(piece, coefficients.at(n)));
  return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, total, x);
}

Value* FloatFunctions::erf(Value* x) const {
  if (is_avx512()) return erf_by_pieces(x);
  // erf x = 1 - e^(-x q(x)), where q is a minimax fit on [0, 4] that leaves erf a relative error of 4e-9.
  Value* size = at_most(ir_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x), 4);
  // NOLINTNEXTLINE(modernize-use-std-numbers): the first coefficient is near 2 / sqrt(pi), but is part of the fit.
  Value* q = polynomial(size, {1.128379172, 0.6366193815, 0.1027778342, -0.01915307672, -0.0001603738566,
                               0.001667006583, -0.0006328261061, 0.0001176384378, -9.255967674e-06});
  return ir_.CreateBinaryIntrinsic(llvm::Intrinsic::copysign, expm1(ir_.CreateFNeg(ir_.CreateFMul(size, q))), x);
}

}  // namespace fulltilt::cpu
