// Moving the sums of gradients over the replicas to where sharding needs them.
#pragma once

#include "graph/graph.h"

namespace fulltilt {

bool is_sum_over_replicas(const Node& node);

/// A framework may transpose a gradient, and the replicas' parts are those of the weight. So the sum moves after that.
Graph sum_after_rearranging(const Graph& graph);

/// Computes each sum, and what only it needs, as soon as it can be. An exported step has them all after the backward
/// pass, where nothing would keep a compiler from holding every gradient whole at once.
Graph sum_early(const Graph& graph);

}  // namespace fulltilt
