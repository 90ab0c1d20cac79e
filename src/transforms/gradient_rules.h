// The gradient rule of every primitive.
#pragma once

#include "graph/graph.h"

namespace fulltilt {

/// What the gradient of result `result` of `node` contributes to that of operand `operand`. Both are float32.
/// The tensor is undefined where the contribution is zero.
Tensor operand_gradient(const Node& node, int result, const Tensor& gradient, size_t operand);

}  // namespace fulltilt
