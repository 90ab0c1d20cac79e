#include "backend/pjrt/cpu_rewrites.h"

#include "graph/primitives.h"
#include "transforms/rewrite.h"

namespace fulltilt::pjrt {
namespace {

/// Always true, but computed from an element of each value.
Tensor true_after(const std::vector<Tensor>& values) {
  Tensor bits = scalar(1, DType::uint32);
  for (const Tensor& x : values) {
    const Tensor first = reshape(slice(x, Shape(x.rank(), 0), Shape(x.rank(), 1)), {});
    bits = bits | bitcast(cast(first, DType::float32), DType::uint32);
  }
  return not_equal(bits, 0);
}

}  // namespace

Graph tie_gathers_to_barriers(const Graph& graph) {
  if (std::ranges::count(graph.nested_nodes(), Op::AllGather, &Node::op) == 0) return graph;
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::AllGather || node.operands[0].node().op != Op::Barrier) return {};
    const Tensor& shard = node.operands[0];
    const bool is_narrow = is_half(shard.dtype());
    const Tensor wide = is_narrow ? cast(shard, DType::float32) : shard;
    const Tensor tied = where(true_after(shard.node().operands), wide, zeros_like(wide));
    return {apply(Op::AllGather, {is_narrow ? as_half(tied, shard.dtype()) : tied}, node.attributes)};
  });
}

}  // namespace fulltilt::pjrt
