// The primitives. Every concern switches over them without a default, so the compiler points at any that is missing.
#pragma once

#include <cstdint>
#include <string_view>

namespace fulltilt {

enum class Op : uint8_t {
  // Sources.
  Parameter,
  Scalar,
  Constant,
  Iota,
  // Element-wise. All operands have the result's shape.
  Convert,
  Bitcast,
  StopGradient,
  Negate,
  Abs,
  Sign,
  Floor,
  Sqrt,
  Rsqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Tanh,
  Erf,
  Logistic,
  Relu,
  Add,
  Subtract,
  Multiply,
  Divide,
  Maximum,
  Minimum,
  Power,
  Remainder,
  MultiplyHigh,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Select,
  // Moving elements.
  Broadcast,
  Reshape,
  Transpose,
  Reverse,
  Slice,
  Pad,
  Concatenate,
  Gather,
  BatchGather,
  ScatterAdd,
  Scatter,
  UpdateRow,
  ArgSort,
  // Reductions and contractions.
  ReduceSum,
  ReduceMax,
  ReduceMin,
  Dot,
  Conv,
  ConvInputGrad,
  ConvKernelGrad,
  MaxPool,
  MaxPoolGrad,
  SumPool,
  SumPoolGrad,
  // Composites: one node, with its own gradient rule, until it is expanded.
  Normalize,
  LogSoftmax,
  Softmax,
  CrossEntropy,
  GatherWithin,
  Attention,
  AttentionGrad,
  // Collectives, which every replica must reach in the same order.
  AllReduce,
  AllGather,
  ReduceScatter,
  // Control.
  Barrier,
  Case,
  Scan,
  Loop,
};

inline constexpr int op_count = static_cast<int>(Op::Loop) + 1;

std::string_view name(Op op);

constexpr bool is_elementwise(Op op) { return op >= Op::Convert && op <= Op::Select; }
constexpr bool is_reduction(Op op) { return op >= Op::ReduceSum && op <= Op::ReduceMin; }
constexpr bool is_convolution(Op op) { return op >= Op::Conv && op <= Op::ConvKernelGrad; }
constexpr bool is_product(Op op) { return op == Op::Dot || is_convolution(op); }
constexpr bool is_attention(Op op) { return op == Op::Attention || op == Op::AttentionGrad; }
constexpr bool is_collective(Op op) { return op >= Op::AllReduce && op <= Op::ReduceScatter; }

}  // namespace fulltilt

// Case labels for groups of primitives that a switch treats alike. A new primitive must be added to its group here.
// clang-format off
#define FULLTILT_FLOAT_FUNCTION_OPS \
  Op::Floor: case Op::Sqrt: case Op::Rsqrt: case Op::Exp: case Op::Expm1: case Op::Log: case Op::Log1p: \
  case Op::Sin: case Op::Cos: case Op::Tanh: case Op::Erf: case Op::Logistic: case Op::Relu
#define FULLTILT_BITWISE_OPS \
  Op::MultiplyHigh: case Op::And: case Op::Or: case Op::Xor: case Op::ShiftLeft: case Op::ShiftRight
#define FULLTILT_COMPARISON_OPS Op::Equal: case Op::NotEqual: case Op::Less: case Op::LessEqual
#define FULLTILT_ELEMENTWISE_OPS \
  Op::Convert: case Op::Bitcast: case Op::StopGradient: case Op::Negate: case Op::Abs: case Op::Sign: \
  case FULLTILT_FLOAT_FUNCTION_OPS: case Op::Add: case Op::Subtract: case Op::Multiply: case Op::Divide: \
  case Op::Maximum: case Op::Minimum: case Op::Power: case Op::Remainder: case FULLTILT_BITWISE_OPS: \
  case FULLTILT_COMPARISON_OPS: case Op::Select
// clang-format on
