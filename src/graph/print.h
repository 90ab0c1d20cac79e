// Graphs as text.
#pragma once

#include <string>

#include "graph/graph.h"

namespace fulltilt {

/// One line for each node, numbered from zero in the order of tracing.
std::string to_string(const Graph& graph);

/// Tells attributes apart, except for the contents of an array or of a loop's body.
std::string describe(const Attributes& attributes);

}  // namespace fulltilt
