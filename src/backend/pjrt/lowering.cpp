#include "backend/pjrt/lowering.h"

#include "backend/pjrt/attention_ops.h"
#include "backend/pjrt/cpu_rewrites.h"
#include "backend/pjrt/gathers.h"
#include "backend/pjrt/gpu_rewrites.h"
#include "transforms/transforms.h"

namespace fulltilt::pjrt {
namespace {

/// The passes that decide which values are kept in memory.
std::vector<TransformPass> first_passes(const Target& target) {
  std::vector<TransformPass> passes{{"expand-scans", expand_scans}};
  if (target.platform == Platform::cuda)
    passes.insert(passes.end(), {{"products", narrow_products}, {"unpooling", unpool_by_gathers}});
  passes.push_back({"attention", [&](const Graph& given) { return lower_attention(given, target); }});
  passes.push_back({"gathers", [&](const Graph& given) { return lower_gathers(given, target); }});
  return passes;
}

}  // namespace

Graph lower(const Graph& graph, const Target& target) {
  std::vector<TransformPass> passes = first_passes(target);
  if (target.platform == Platform::cuda) passes.push_back({"small-gradients", fuse_small_gradients});
  if (target.platform == Platform::cpu) passes.push_back({"tied-gathers", tie_gathers_to_barriers});
  if (target.has_triton_products()) passes.push_back({"long-products", split_k});
  if (target.is_accelerator()) passes.push_back({"statistics", fuse_statistics});
  passes.push_back({"expand-composites", expand_composites});
  if (target.platform == Platform::cuda) passes.push_back({"column-sums", split_column_sums});
  passes.push_back({"lowered", simplify});
  return run_passes(graph, passes);
}

Graph lower_for_estimate(Graph graph, const Target& target) {
  for (const TransformPass& pass : first_passes(target)) graph = pass.transform(graph);
  return simplify(graph);
}

}  // namespace fulltilt::pjrt
