// Evaluating a graph node by node, as it was traced. It relies on no transform.
#pragma once

#include "backend/exchange.h"
#include "backend/reference/value.h"
#include "graph/graph.h"

namespace fulltilt::reference {

std::vector<Value> interpret(const Graph& graph, const std::vector<Value>& arguments, Exchange& exchange);

}  // namespace fulltilt::reference
