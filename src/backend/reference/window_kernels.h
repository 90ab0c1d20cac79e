// Reference convolution and pooling.
#pragma once

#include "backend/reference/value.h"
#include "graph/graph.h"

namespace fulltilt::reference {

Value convolution(const Node& node, const std::vector<Value>& operands);
Value pooling(const Node& node, const std::vector<Value>& operands);

}  // namespace fulltilt::reference
