#include "graph/op.h"

#include "core/check.h"

namespace fulltilt {

std::string_view name(Op op) {
  switch (op) {
    case Op::Parameter: return "parameter";
    case Op::Scalar: return "scalar";
    case Op::Constant: return "constant";
    case Op::Iota: return "iota";
    case Op::Convert: return "convert";
    case Op::Bitcast: return "bitcast";
    case Op::StopGradient: return "stop_gradient";
    case Op::Negate: return "negate";
    case Op::Abs: return "abs";
    case Op::Sign: return "sign";
    case Op::Floor: return "floor";
    case Op::Sqrt: return "sqrt";
    case Op::Rsqrt: return "rsqrt";
    case Op::Exp: return "exp";
    case Op::Expm1: return "expm1";
    case Op::Log: return "log";
    case Op::Log1p: return "log1p";
    case Op::Sin: return "sin";
    case Op::Cos: return "cos";
    case Op::Tanh: return "tanh";
    case Op::Erf: return "erf";
    case Op::Logistic: return "logistic";
    case Op::Relu: return "relu";
    case Op::Add: return "add";
    case Op::Subtract: return "subtract";
    case Op::Multiply: return "multiply";
    case Op::Divide: return "divide";
    case Op::Maximum: return "maximum";
    case Op::Minimum: return "minimum";
    case Op::Power: return "power";
    case Op::Remainder: return "remainder";
    case Op::MultiplyHigh: return "multiply_high";
    case Op::And: return "and";
    case Op::Or: return "or";
    case Op::Xor: return "xor";
    case Op::ShiftLeft: return "shift_left";
    case Op::ShiftRight: return "shift_right";
    case Op::Equal: return "equal";
    case Op::NotEqual: return "not_equal";
    case Op::Less: return "less";
    case Op::LessEqual: return "less_equal";
    case Op::Select: return "select";
    case Op::Broadcast: return "broadcast";
    case Op::Reshape: return "reshape";
    case Op::Transpose: return "transpose";
    case Op::Reverse: return "reverse";
    case Op::Slice: return "slice";
    case Op::Pad: return "pad";
    case Op::Concatenate: return "concatenate";
    case Op::Gather: return "gather";
    case Op::BatchGather: return "batch_gather";
    case Op::ScatterAdd: return "scatter_add";
    case Op::Scatter: return "scatter";
    case Op::UpdateRow: return "update_row";
    case Op::ArgSort: return "argsort";
    case Op::ReduceSum: return "reduce_sum";
    case Op::ReduceMax: return "reduce_max";
    case Op::ReduceMin: return "reduce_min";
    case Op::Dot: return "dot";
    case Op::Conv: return "conv";
    case Op::ConvInputGrad: return "conv_input_grad";
    case Op::ConvKernelGrad: return "conv_kernel_grad";
    case Op::MaxPool: return "max_pool";
    case Op::MaxPoolGrad: return "max_pool_grad";
    case Op::SumPool: return "sum_pool";
    case Op::SumPoolGrad: return "sum_pool_grad";
    case Op::Normalize: return "normalize";
    case Op::LogSoftmax: return "log_softmax";
    case Op::Softmax: return "softmax";
    case Op::CrossEntropy: return "cross_entropy";
    case Op::GatherWithin: return "gather_within";
    case Op::Attention: return "attention";
    case Op::AttentionGrad: return "attention_grad";
    case Op::AllReduce: return "all_reduce";
    case Op::AllGather: return "all_gather";
    case Op::ReduceScatter: return "reduce_scatter";
    case Op::Barrier: return "barrier";
    case Op::Case: return "case";
    case Op::Scan: return "scan";
    case Op::Loop: return "loop";
  }
  fault("unknown primitive");
}

}  // namespace fulltilt
