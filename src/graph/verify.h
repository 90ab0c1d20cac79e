// What a valid graph is.
#pragma once

#include "graph/graph.h"

namespace fulltilt {

/// Throws an Error unless the parameters are distinct Parameter nodes, the results depend on no others, every node
/// obeys its shape rule and follows its operands, and the same holds inside every loop.
void verify(const Graph& graph);

}  // namespace fulltilt
