#include "backend/cpu/lowering/invariants.h"

#include <fmt/format.h>

#include <algorithm>

namespace fulltilt::cpu {

Invariants::Invariants(const Graph& graph, std::span<const size_t> steady) {
  for (const size_t number : steady) ids_.emplace(graph.parameters[number], id_of(fmt::format("parameter {}", number)));
}

bool Invariants::add(const FusionGroup& group, const Graph& graph) {
  // What depends on constants alone, such as a tensor of zeros, is mostly faster to make than to read.
  const auto is_invariant = [&](const KernelInput& input) { return ids_.contains(input.tensor); };
  if (!group.kernel || std::ranges::none_of(group.inputs, is_invariant)) return false;
  std::string recipe;
  for (const KernelInput& input : group.inputs) {
    const Node& node = input.tensor.node();
    if (!is_invariant(input) && node.op != Op::Constant) return false;
    recipe +=
        is_invariant(input) ? fmt::format("value {}, ", ids_.at(input.tensor)) : fmt::format("node {}, ", node.id);
  }
  // A result has a buffer of its own, which each run must write.
  for (const Tensor& result : graph.results) {
    const auto is_result = [&](const Tensor& output) { return same(output, under_reshapes(result)); };
    if (std::ranges::any_of(group.outputs, is_result)) return false;
  }
  recipe += to_string(*group.kernel);
  for (size_t i = 0; i < group.outputs.size(); ++i)
    ids_.emplace(group.outputs[i], id_of(fmt::format("output {} of {}", i, recipe)));
  return true;
}

std::optional<Invariants::Id> Invariants::id_of(const Tensor& value) const {
  const auto found = ids_.find(under_reshapes(value));
  return found == ids_.end() ? std::nullopt : std::optional(found->second);
}

Invariants::Id Invariants::id_of(const std::string& recipe) {
  return recipes_->try_emplace(recipe, recipes_->size()).first->second;
}

Invariants Invariants::inside(const Node& loop) const {
  Invariants inner;
  inner.recipes_ = recipes_;
  // The carried values come first, and the trip count last.
  for (size_t i = loop.types.size(); i + 1 < loop.operands.size(); ++i) {
    if (const std::optional<Id> id = id_of(loop.operands[i]))
      inner.ids_.emplace(loop.get<LoopSpec>().body->parameters[i], *id);
  }
  return inner;
}

}  // namespace fulltilt::cpu
