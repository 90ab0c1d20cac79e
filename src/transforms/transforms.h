// The graph-to-graph transforms, and the order in which a program goes through them.
#pragma once

#include <functional>
#include <string_view>

#include "graph/graph.h"
#include "transforms/batch_partition.h"

namespace fulltilt {

/// Merges equal nodes and removes needless ones. It never looks through a barrier, and changes no value but the sign
/// of a zero.
Graph simplify(const Graph& graph);

/// Replaces normalisation, softmax, cross-entropy and gathers within examples by primitives.
Graph expand_composites(const Graph& graph);

/// Replaces attention and its gradient by products and softmax, for all heads at once.
Graph expand_attention(const Graph& graph);

/// Drops what a scan computes in vain, and merges it with the copy that differentiation made of it. A product that no
/// later iteration waits for is taken out of the loop, and computed for all iterations at once.
Graph streamline_scans(const Graph& graph);

/// Replaces each Scan node with a counted loop that reads and writes one row at a time.
Graph expand_scans(const Graph& graph);

/// Replaces each Case node with one loop per branch, which runs once if the branch is chosen and otherwise not at all.
Graph expand_cases(const Graph& graph);

/// Replaces pooling and its gradients by gathers and reductions, which fuse with their neighbours.
Graph expand_pooling(const Graph& graph);
Tensor decompose_max_pool_grad(const Tensor& images, const Tensor& gradient, const WindowSpec& spec);

/// Turns a step that is written for a whole batch into one replica's part of it. With microbatches, the result is one
/// microbatch's part, and the microbatch's number becomes the last parameter. The graph's results are whole on every
/// replica, and so are its parameters, except for the replica's and the microbatch's numbers.
Graph split_over_replicas(const Graph& graph, const BatchPartition& partition);

/// Takes a step from `split_over_replicas`, and runs its microbatches in a loop that accumulates what they sum or
/// gather. Where one total is needed to compute another, each gets a loop. Only batch statistics stay per microbatch.
Graph accumulate_microbatches(const Graph& graph, const BatchPartition& partition);

/// The position of a parameter that holds a variable, and its replacement, which has the `shard_type`.
struct Shard {
  size_t position;
  Tensor parameter;
};
/// Makes each replica keep and update only its shard of the listed parameters. Their new values are the results at the
/// same positions, if there are any. Their gradients are reduce-scattered, and each layer gathers what it needs whole,
/// once for the forward pass and again for the backward pass.
Graph shard_state(const Graph& graph, const std::vector<Shard>& shards, const BatchPartition& partition);

/// Drops activations after the forward pass, and recomputes them from a few that are kept. A `fraction` of 1 saves as
/// much memory as possible. A smaller fraction saves that part of the maximum, with the least recomputation.
Graph rematerialize(const Graph& graph, double fraction);

/// Delays each all-reduce as long as possible, and merges those that then coincide into buckets.
Graph bucket_all_reduces(const Graph& graph);

/// Computes products in `half`, and rounds to it the activations and their gradients that lie between products.
/// Arithmetic between two roundings stays in float32, as does every node whose origin has `keep_float32`. With
/// `recomputes_activations`, an element-wise function of one rounded value is not rounded for element-wise users.
Graph lower_precision(const Graph& graph, DType half, bool recomputes_activations = false);

struct TransformPass {
  std::string_view name;
  std::function<Graph(const Graph&)> transform;
};

/// Verifies and dumps the graph after each pass.
Graph run_passes(Graph graph, const std::vector<TransformPass>& passes);

struct StepPlan {
  BatchPartition partition{};
  /// The type of products and activations.
  DType compute_type = DType::float32;
  /// See `rematerialize`.
  double rematerialization_fraction = 0;
  /// See `lower_precision`.
  bool recomputes_activations = false;
  std::vector<Shard> shards{};
};

/// Runs the passes that `plan` calls for. A traced graph goes through this before any back end sees it.
Graph optimize(const Graph& graph, const StepPlan& plan = {});

}  // namespace fulltilt
