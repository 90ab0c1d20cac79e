#include "transforms/transforms.h"

#include "core/dump.h"
#include "graph/print.h"
#include "graph/verify.h"

namespace fulltilt {

Graph run_passes(Graph graph, const std::vector<TransformPass>& passes) {
  for (const TransformPass& pass : passes) {
    graph = pass.transform(graph);
    verify(graph);
    dump(std::string(pass.name) + ".txt", [&] { return to_string(graph); });
  }
  return graph;
}

Graph optimize(const Graph& graph, const StepPlan& plan) {
  const auto split = [&](const Graph& step) {
    return split_over_replicas(step, plan.rows, plan.replica, plan.replicas);
  };
  std::vector<TransformPass> passes{{"trace", [](const Graph& traced) { return traced; }}};
  if (plan.replicas > 1) passes.push_back({"replicas", split});
  passes.push_back({"simplify", simplify});
  if (plan.replicas > 1) passes.push_back({"buckets", bucket_all_reduces});
  if (plan.is_bfloat16) passes.push_back({"precision", lower_precision});
  return run_passes(graph, passes);
}

}  // namespace fulltilt
