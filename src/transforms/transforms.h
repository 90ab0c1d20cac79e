// The graph-to-graph transforms, and the order in which a program goes through them.
#pragma once

#include <initializer_list>
#include <string_view>

#include "graph/graph.h"

namespace fulltilt {

/// Merges equal nodes and removes needless ones. It never looks through a barrier, and changes no value but the sign
/// of a zero.
Graph simplify(const Graph& graph);

/// Replaces normalisation, softmax and cross-entropy by primitives.
Graph expand_composites(const Graph& graph);

/// Replaces pooling and its gradients by gathers and reductions, which fuse with their neighbours.
Graph expand_pooling(const Graph& graph);

struct TransformPass {
  std::string_view name;
  Graph (*transform)(const Graph&);
};

/// Verifies and dumps the graph after each pass.
Graph run_passes(Graph graph, std::initializer_list<TransformPass> passes);

/// What is done to a traced graph before any back end sees it.
Graph optimize(const Graph& graph);

}  // namespace fulltilt
