// What each primitive accepts, and the types of its results.
#pragma once

#include "graph/graph.h"

namespace fulltilt {

/// Throws an Error that gives the operation, the broken rule and the operands' types.
std::vector<TensorType> result_types(Op op, const std::vector<Tensor>& operands, const Attributes& attributes);

}  // namespace fulltilt
