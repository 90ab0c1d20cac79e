// What each element-wise primitive means, one element at a time.
#pragma once

#include "fulltilt/array.h"
#include "graph/op.h"

namespace fulltilt::reference {

/// `from` is the first operand's type and `to` the result's. Operands that `op` lacks are ignored.
double apply_to_elements(Op op, DType from, DType to, double a, double b = 0, double c = 0);

}  // namespace fulltilt::reference
