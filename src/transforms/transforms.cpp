#include "transforms/transforms.h"

#include "core/dump.h"
#include "graph/primitives.h"
#include "graph/print.h"
#include "graph/verify.h"
#include "transforms/rewrite.h"

namespace fulltilt {
namespace {

/// A pass makes every node anew, so `followed`, which may be undefined, is replaced by its copy.
Graph following(const Transform& transform, Graph graph, Tensor& followed) {
  if (!followed.defined()) return transform(graph);
  graph.results.push_back(followed);
  graph = transform(graph);
  followed = graph.results.back();
  graph.results.pop_back();
  return graph;
}

/// Whether the node is `x - stop_gradient(x)` for a scalar, which adds nothing to a loss but the gradient of x.
bool is_surrogate(const Node& node) {
  if (node.op != Op::Subtract || node.result().rank() > 0) return false;
  const Node& fixed = node.operands[1].node();
  return fixed.op == Op::StopGradient && same(fixed.operands[0], node.operands[0]);
}

/// The gradients have been taken by now, so nothing needs the value of x.
Graph drop_surrogates(const Graph& graph) {
  return rewrite(graph, [](const Node& node) {
    return is_surrogate(node) ? std::vector{scalar(0, node.result().dtype())} : std::vector<Tensor>{};
  });
}

}  // namespace

Graph run_passes(Graph graph, const std::vector<TransformPass>& passes) {
  for (const TransformPass& pass : passes) {
    graph = pass.transform(graph);
    verify(graph);
    dump(std::string(pass.name) + ".txt", [&] { return to_string(graph); });
  }
  return graph;
}

Graph optimize(const Graph& graph, const StepPlan& plan) {
  BatchPartition partition = plan.partition;
  std::vector<TransformPass> passes;
  const auto add = [&](bool is_wanted, std::string_view name, const Transform& transform) {
    if (is_wanted) passes.push_back({name, transform});
  };
  add(true, "trace", [](const Graph& traced) { return traced; });
  add(std::ranges::any_of(graph.nodes(), [](const Node* node) { return is_surrogate(*node); }), "surrogates",
      [&](const Graph& step) { return following(drop_surrogates, step, partition.rows); });
  const bool has_scans = std::ranges::count(graph.nested_nodes(), Op::Scan, &Node::op) > 0;
  add(has_scans, "scans", [&](const Graph& step) { return following(streamline_scans, step, partition.rows); });
  add(partition.replicas * partition.microbatches > 1, "replicas",
      [&](const Graph& step) { return split_over_replicas(step, partition); });
  add(partition.microbatches > 1, "microbatches",
      [&](const Graph& step) { return accumulate_microbatches(step, partition); });
  add(has_scans, "loops", expand_scans);
  add(true, "simplify", simplify);
  const bool is_sharded = !plan.shards.empty();
  add(partition.replicas > 1 && !is_sharded, "buckets", in_loops_too(bucket_all_reduces));
  add(is_half(plan.compute_type), "precision", in_loops_too([&](const Graph& step) {
        return lower_precision(step, plan.compute_type, plan.recomputes_activations);
      }));
  add(plan.rematerialization_fraction > 0, "rematerialize",
      in_loops_too([&](const Graph& step) { return rematerialize(step, plan.rematerialization_fraction); }));
  // Sharding comes late, so that weights are gathered in 16 bits, and gathered again for what is computed again.
  add(is_sharded, "shards", [&](const Graph& step) { return shard_state(step, plan.shards, partition); });
  add(is_sharded, "buckets", in_loops_too(bucket_all_reduces));
  return run_passes(graph, passes);
}

}  // namespace fulltilt
