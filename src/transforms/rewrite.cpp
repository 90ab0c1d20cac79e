#include "transforms/rewrite.h"

#include <algorithm>

#include "core/check.h"
#include "graph/primitives.h"

namespace fulltilt {

Graph rewrite(const Graph& graph, const RewriteRule& rule) {
  TensorMap<Tensor> replacements;
  const auto replaced = [&](std::vector<Tensor> tensors) {
    for (Tensor& tensor : tensors) {
      if (tensor.node().op != Op::Parameter) tensor = replacements.at(tensor);
    }
    return tensors;
  };
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::Parameter) continue;
    const OriginScope scope(node->origin);
    Attributes attributes = node->attributes;
    if (auto* loop = std::get_if<LoopSpec>(&attributes))
      loop->body = std::make_shared<Graph>(rewrite(*loop->body, rule));
    const Tensor copy = apply(node->op, replaced(node->operands), std::move(attributes));
    std::vector<Tensor> results = rule(copy.node());
    if (results.empty()) results = copy.node().results();
    for (int i = 0; i < std::ssize(node->types); ++i) {
      ensure(results.at(i).type() == node->types[i], "a transform changed the type of a value");
      replacements.emplace(node->result(i), results[i]);
    }
  }
  return {graph.parameters, replaced(graph.results)};
}

std::vector<Tensor> map_operands(const Node& node, const std::function<Tensor(const Tensor&)>& replacement) {
  std::vector<Tensor> operands;
  operands.reserve(node.operands.size());
  for (const Tensor& operand : node.operands) operands.push_back(replacement(operand));
  return operands;
}

Transform in_loops_too(const Transform& transform) {
  const auto on_body = [transform](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::Loop) return {};
    return counted_loop(transform(*node.get<LoopSpec>().body), node.operands);
  };
  return [transform, on_body](const Graph& graph) {
    const bool has_loop = std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->op == Op::Loop; });
    return transform(has_loop ? rewrite(graph, on_body) : graph);
  };
}

}  // namespace fulltilt
