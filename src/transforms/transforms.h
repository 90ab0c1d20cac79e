// The graph-to-graph transforms, and the order in which a program goes through them.
#pragma once

#include <functional>
#include <string_view>

#include "graph/graph.h"

namespace fulltilt {

/// Merges equal nodes and removes needless ones. It never looks through a barrier, and changes no value but the sign
/// of a zero.
Graph simplify(const Graph& graph);

/// Replaces normalisation, softmax, cross-entropy and gathers within examples by primitives.
Graph expand_composites(const Graph& graph);

/// Replaces pooling and its gradients by gathers and reductions, which fuse with their neighbours.
Graph expand_pooling(const Graph& graph);

/// Turns a step that is written for a whole batch into each replica's part of it. `rows` has an element for each
/// example, and all that is gathered by it is split. `replica` is a parameter with the replica's number. The other
/// parameters, and the results, are whole on every replica.
Graph split_over_replicas(const Graph& graph, const Tensor& rows, const Tensor& replica, int64_t replicas);

/// Puts each all-reduce off for as long as it can be, and makes one of those that then fall together.
Graph bucket_all_reduces(const Graph& graph);

/// Multiplies in bfloat16, and rounds to it the activations and their gradients that lie between products. Arithmetic
/// between two roundings stays in float32, as does all that is marked to.
Graph lower_precision(const Graph& graph);

struct TransformPass {
  std::string_view name;
  std::function<Graph(const Graph&)> transform;
};

/// Verifies and dumps the graph after each pass.
Graph run_passes(Graph graph, const std::vector<TransformPass>& passes);

struct StepPlan {
  int64_t replicas = 1;
  /// See `split_over_replicas`.
  Tensor rows{};
  Tensor replica{};
  bool is_bfloat16 = false;
};

/// What is done to a traced graph before any back end sees it.
Graph optimize(const Graph& graph, const StepPlan& plan = {});

}  // namespace fulltilt
