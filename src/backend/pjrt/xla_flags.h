// What each of XLA's compilers must be told beside a module.
#pragma once

#include "backend/pjrt/target.h"
#include "graph/graph.h"

namespace fulltilt::pjrt {

Settings xla_flags_for(const Graph& graph, const Target& target);

/// Whether these flags put loops into CUDA graphs.
bool asks_for_graph_loops(const Settings& flags);

/// Whether XLA_FLAGS says what goes into a CUDA graph, or in which order. That choice is then left as it is.
bool user_chooses_command_buffers();

}  // namespace fulltilt::pjrt
