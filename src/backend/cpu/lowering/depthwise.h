// Depthwise convolutions. They have no sum over the channels to make a GEMM of, and so get kernels of their own.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace fulltilt::cpu {

/// A convolution with one filter for each channel, or one of its gradients. Its operands are in the order of
/// `gemm_operands`. The first is the *source*, whose pixels the window slides over. Those of the *swept* image are
/// visited once each.
///
///     op              source     second operand  swept
///     Conv            input      filters         result
///     ConvInputGrad   gradient   filters         result
///     ConvKernelGrad  input      gradient        gradient
struct Depthwise {
  Op op;
  WindowSpec spec;
  /// Of both operands.
  DType dtype;

  int64_t channels() const { return spec.groups; }
  int64_t taps() const { return spec.axes[0].size * spec.axes[1].size; }
  Shape source() const { return op == Op::ConvInputGrad ? spec.output(channels()) : spec.input; }
  Shape swept() const { return op == Op::ConvInputGrad ? spec.input : spec.output(channels()); }
};

/// Nothing for any other node, or if a row of the window is too long to unroll.
std::optional<Depthwise> as_depthwise(const Node& node);

}  // namespace fulltilt::cpu
