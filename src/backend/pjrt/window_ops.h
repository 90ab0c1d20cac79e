// Convolutions, pooling and their gradients in StableHLO.
#pragma once

#include "backend/pjrt/module_builder.h"
#include "graph/graph.h"

namespace fulltilt::pjrt {

/// Left to themselves, a TPU would multiply float32 operands in bfloat16, and a GPU in TF32.
inline constexpr std::string_view full_precision =
    "precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]";

Value emit_window_op(ModuleBuilder& hlo, const Node& node, const Values& operands);

}  // namespace fulltilt::pjrt
