// Convolutions, pooling and their gradients in StableHLO.
#pragma once

#include "backend/pjrt/module_builder.h"
#include "graph/graph.h"

namespace fulltilt::pjrt {

Value emit_window_op(ModuleBuilder& hlo, const Node& node, const Values& operands);

}  // namespace fulltilt::pjrt
