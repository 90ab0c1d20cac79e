// Activations that are cheaper to compute again than to keep for a weight's gradient.
#pragma once

#include "graph/graph.h"

namespace fulltilt::cpu {

/// A smaller value is not worth computing again, as it takes little memory and may stay in the cache.
inline constexpr size_t smallest_recomputed_bytes = size_t{1} << 20;

/// Gives a product of the backward pass its own copy of an operand such as a GELU's or a normalisation's result, if
/// that is element-wise in values that the backward pass keeps anyway. Simplification would merge the copy again.
Graph recompute_activations(const Graph& graph);

}  // namespace fulltilt::cpu
