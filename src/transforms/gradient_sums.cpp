#include "transforms/gradient_sums.h"

#include <unordered_map>

#include "transforms/rewrite.h"

namespace fulltilt {

bool is_sum_over_replicas(const Node& node) {
  return node.op == Op::AllReduce && node.get<CollectiveSpec>().reduction == Op::ReduceSum &&
         node.types[0].dtype == DType::float32;
}

Graph sum_after_rearranging(const Graph& graph) {
  return rewrite_own_nodes(graph, [](const Node& /*original*/, const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::Transpose && node.op != Op::Reverse && node.op != Op::Reshape) return {};
    const Node& source = node.operands[0].node();
    if (!is_sum_over_replicas(source)) return {};
    const OriginScope scope(source.origin);
    return {apply(Op::AllReduce, {apply(node.op, source.operands, node.attributes)}, source.attributes)};
  });
}

Graph sum_early(const Graph& graph) {
  std::vector<const Node*> nodes = graph.nodes();
  std::unordered_map<const Node*, int64_t> uses;
  // A node goes after all with a lower place, and after those with the same place that were traced before it.
  std::unordered_map<const Node*, uint64_t> places;
  for (const Tensor& result : graph.results) ++uses[&result.node()];
  for (const Node* node : nodes) {
    for (const Tensor& operand : node->operands) ++uses[&operand.node()];
    places[node] = node->id;
  }
  for (const Node* node : nodes) {
    if (!is_sum_over_replicas(*node)) continue;
    std::vector<const Node*> moved{node};
    uint64_t place = 0;
    for (size_t i = 0; i < moved.size(); ++i) {
      for (const Tensor& operand : moved[i]->operands) {
        const Node* source = &operand.node();
        if (uses.at(source) == 1 && !is_product(moved[i]->op) && !is_collective(source->op)) {
          moved.push_back(source);
        } else {
          place = std::max(place, places.at(source));
        }
      }
    }
    for (const Node* each : moved) places[each] = place;
  }
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return places.at(node); });

  TensorMap<Tensor> copies;
  for (const Node* node : nodes) {
    const OriginScope scope(node->origin);
    const std::vector<Tensor> operands = map_operands(*node, [&](const Tensor& x) { return copies.at(x); });
    const Tensor copy = node->op == Op::Parameter ? node->result() : apply(node->op, operands, node->attributes);
    for (const Tensor& result : node->results()) copies.emplace(result, copy.node().result(result.index()));
  }
  Graph result{graph.parameters, {}};
  for (const Tensor& value : graph.results) result.results.push_back(copies.at(value));
  return result;
}

}  // namespace fulltilt
