#include "transforms/transforms.h"

#include "core/dump.h"
#include "graph/print.h"
#include "graph/verify.h"
#include "transforms/rewrite.h"

namespace fulltilt {
namespace {

/// A pass makes every node anew, so `followed`, which may be undefined, is replaced by its copy.
Graph streamline_scans_following(Graph graph, Tensor& followed) {
  if (!followed.defined()) return streamline_scans(graph);
  graph.results.push_back(followed);
  graph = streamline_scans(graph);
  followed = graph.results.back();
  graph.results.pop_back();
  return graph;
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
  const bool has_scans = std::ranges::count(graph.nested_nodes(), Op::Scan, &Node::op) > 0;
  add(has_scans, "scans", [&](const Graph& step) { return streamline_scans_following(step, partition.rows); });
  add(partition.replicas * partition.microbatches > 1, "replicas",
      [&](const Graph& step) { return split_over_replicas(step, partition); });
  add(partition.microbatches > 1, "microbatches",
      [&](const Graph& step) { return accumulate_microbatches(step, partition); });
  add(has_scans, "loops", expand_scans);
  add(true, "simplify", simplify);
  const bool is_sharded = !plan.shards.empty();
  add(partition.replicas > 1 && !is_sharded, "buckets", in_loops_too(bucket_all_reduces));
  add(is_half(plan.compute_type), "precision",
      in_loops_too([&](const Graph& step) { return lower_precision(step, plan.compute_type); }));
  add(plan.rematerialization_fraction > 0, "rematerialize",
      in_loops_too([&](const Graph& step) { return rematerialize(step, plan.rematerialization_fraction); }));
  // Sharding comes late, so that weights are gathered in 16 bits, and gathered again for what is computed again.
  add(is_sharded, "shards", [&](const Graph& step) { return shard_state(step, plan.shards, partition); });
  add(is_sharded, "buckets", in_loops_too(bucket_all_reduces));
  return run_passes(graph, passes);
}

}  // namespace fulltilt
