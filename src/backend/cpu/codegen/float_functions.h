// Transcendental functions as branch-free IR, good to a few units in the last place of a float32.
#pragma once

#include "backend/cpu/codegen/function_builder.h"

namespace fulltilt::cpu {

class FloatFunctions {
 public:
  /// `type` is float or a vector of floats.
  FloatFunctions(FunctionBuilder& ir, llvm::Type* type) : ir_(ir), type_(type) {}

  llvm::Value* number(double value) const { return llvm::ConstantFP::get(type_, value); }
  llvm::Value* multiply_add(llvm::Value* a, llvm::Value* b, llvm::Value* c) const;

  llvm::Value* sqrt(llvm::Value* x) const;
  llvm::Value* exp(llvm::Value* x) const;
  llvm::Value* expm1(llvm::Value* x) const;
  llvm::Value* log(llvm::Value* x) const;
  llvm::Value* log1p(llvm::Value* x) const;
  llvm::Value* tanh(llvm::Value* x) const;
  llvm::Value* erf(llvm::Value* x) const;

 private:
  /// e^x = 2^power * (1 + excess), with the excess between -0.3 and 0.42.
  struct Exponential {
    llvm::Value* power;
    llvm::Value* integer_power;
    llvm::Value* excess;
  };

  bool is_avx512() const;
  Exponential split_exponential(llvm::Value* x) const;
  llvm::Value* joined(const Exponential& parts) const;
  llvm::Value* erf_by_pieces(llvm::Value* x) const;
  /// For AVX-512: the entry of 32 that the low bits of each lane pick.
  llvm::Value* look_up(llvm::Value* index, llvm::ArrayRef<float> table) const;
  /// The coefficients start with the constant term.
  llvm::Value* polynomial(llvm::Value* x, llvm::ArrayRef<double> coefficients) const;
  /// `at_most` and `at_least` propagate a NaN.
  llvm::Value* at_most(llvm::Value* x, double bound) const;
  llvm::Value* at_least(llvm::Value* x, double bound) const;
  llvm::Value* integer(int64_t value) const { return llvm::ConstantInt::getSigned(integer_type(), value); }
  llvm::Type* integer_type() const { return type_->getWithNewType(ir_.getInt32Ty()); }

  FunctionBuilder& ir_;
  llvm::Type* type_;
};

}  // namespace fulltilt::cpu
