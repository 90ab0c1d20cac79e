// Reverse-mode differentiation.
#include <algorithm>
#include <ranges>

#include "core/check.h"
#include "graph/primitives.h"
#include "transforms/gradient_rules.h"

namespace fulltilt {
namespace {

/// The float32 values that vary with `sources`. No other needs a gradient.
TensorSet varying_with(const std::vector<Tensor>& sources, const std::vector<const Node*>& nodes) {
  TensorSet varying(sources.begin(), sources.end());
  for (const Node* node : nodes) {
    if (std::ranges::none_of(node->operands, [&](const Tensor& x) { return varying.contains(x); })) continue;
    for (const Tensor& result : node->results()) {
      if (result.dtype() == DType::float32) varying.insert(result);
    }
  }
  return varying;
}

void propagate(const Node& node, const TensorSet& varying, TensorMap<Tensor>& gradients) {
  Origin origin = node.origin;
  origin.phase = Phase::backward;
  const OriginScope scope(origin);
  for (const Tensor& result : node.results()) {
    const auto known = gradients.find(result);
    if (known == gradients.end()) continue;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (!varying.contains(node.operands[i])) continue;
      const Tensor part = operand_gradient(node, result.index(), known->second, i);
      if (!part.defined()) continue;
      ensure(part.type() == node.operands[i].type(), "a gradient has another type than its value");
      const auto [total, is_first] = gradients.try_emplace(node.operands[i], part);
      if (!is_first) total->second = total->second + part;
    }
  }
}

}  // namespace

std::vector<Tensor> grad(const Tensor& loss, const std::vector<Tensor>& with_respect_to) {
  if (loss.type() != TensorType{}) {
    fail("grad: the loss must be a float32 scalar, but is {}; take its mean first", to_string(loss.type()));
  }
  for (const Tensor& source : with_respect_to) {
    if (source.dtype() != DType::float32) {
      fail("grad: there is no gradient with respect to {}; cast it to float32 before use", to_string(source.type()));
    }
  }
  const std::vector<const Node*> nodes = nodes_behind({loss});
  const TensorSet varying = varying_with(with_respect_to, nodes);
  TensorMap<Tensor> gradients{{loss, scalar(1)}};
  for (const Node* node : nodes | std::views::reverse) propagate(*node, varying, gradients);

  std::vector<Tensor> results;
  for (const Tensor& source : with_respect_to) {
    const auto found = gradients.find(source);
    results.push_back(found == gradients.end() ? zeros_like(source) : found->second);
  }
  return results;
}

Tensor grad(const Tensor& loss, const Tensor& with_respect_to) { return grad(loss, std::vector{with_respect_to})[0]; }

}  // namespace fulltilt
