// The gradient of a large embedding, of which a step touches only a few rows.
#pragma once

#include "graph/graph.h"

namespace fulltilt::cpu {

/// Rewrites a scatter of a few rows into zeros as a gather from those rows alone, with the same result. The optimizer's
/// loop inlines the gather, so the whole gradient is never in memory.
Graph compact_scattered_rows(const Graph& graph);

}  // namespace fulltilt::cpu
