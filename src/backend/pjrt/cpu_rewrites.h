// Graph passes for XLA's CPU compiler alone.
#pragma once

#include "graph/graph.h"

namespace fulltilt::pjrt {

/// That compiler drops barriers before it merges and schedules, and would then gather every sharded weight at once. So
/// a shard that comes through a barrier is made to depend, in a way that it cannot see through, on all that came with
/// it.
Graph tie_gathers_to_barriers(const Graph& graph);

}  // namespace fulltilt::pjrt
