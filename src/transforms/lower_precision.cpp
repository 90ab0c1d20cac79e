// Mixed precision. Only what a product computed is ever rounded in place, so labels and ids keep every digit.
#include <ranges>

#include "graph/attention.h"
#include "graph/primitives.h"
#include "transforms/transforms.h"

namespace fulltilt {
namespace {

bool is_lowered_product(const Node& node) {
  return (is_product(node.op) || is_attention(node.op)) && !node.origin.keep_float32;
}

size_t factor_count(Op op) { return is_attention(op) ? attention_floats(op) : 2; }

bool is_softmax(Op op) { return op == Op::Softmax || op == Op::LogSoftmax || op == Op::CrossEntropy; }

/// The operands whose elements the node only moves.
std::span<const Tensor> moved_operands(const Node& node) {
  if (node.op < Op::Broadcast || node.op > Op::Gather) return {};
  if (node.op == Op::Pad && node.get<PadSpec>().value != 0) return {};
  return std::span(node.operands).first(node.op == Op::Gather ? 1 : node.operands.size());
}

/// The results of products, and the values computed from them, except through reductions and collectives.
TensorSet activations_among(const std::vector<const Node*>& nodes) {
  TensorSet activations;
  for (const Node* node : nodes) {
    const bool passes_on =
        !is_reduction(node->op) && !is_collective(node->op) &&
        std::ranges::any_of(node->operands, [&](const Tensor& x) { return activations.contains(x); });
    if ((is_product(node->op) || passes_on) && !node->origin.keep_float32 && node->types[0].dtype == DType::float32)
      activations.insert(node->result());
  }
  return activations;
}

/// The activations to round: those that would be kept in memory, on their way to a product of their own phase. So a
/// model's outputs and the weights' gradients are left as they are, unless a convolution rounds them itself.
TensorSet values_to_round(const std::vector<const Node*>& nodes) {
  const TensorSet activations = activations_among(nodes);
  TensorMap<std::set<const Node*>> users;
  TensorSet bound_for_product;
  TensorSet rounded;
  for (const Node* node : nodes | std::views::reverse) {
    const Tensor x = node->result();
    const bool is_bound = bound_for_product.contains(x);
    for (const Tensor& operand : node->operands) {
      users[operand].insert(node);
      if (is_lowered_product(*node) || (is_bound && !node->origin.keep_float32)) {
        if (operand.node().origin.phase == node->origin.phase) bound_for_product.insert(operand);
      }
    }
    if (!is_bound || !activations.contains(x)) continue;
    const std::set<const Node*>& own = users[x];
    const auto needs_digits = [](const Node* user) { return user->origin.keep_float32 || is_softmax(user->op); };
    const bool is_fused = own.size() == 1 && (is_elementwise((*own.begin())->op) || is_reduction((*own.begin())->op));
    if (!is_fused && std::ranges::none_of(own, needs_digits)) rounded.insert(x);
  }
  return rounded;
}

/// Leaves out the values that a back end will compute again from a single rounded one, such as the steps of an
/// activation function. Rounding them would cost time and save no memory.
void skip_recomputed(const std::vector<const Node*>& nodes, TensorSet& rounded) {
  const TensorSet activations = activations_among(nodes);
  TensorSet needed_in_memory;
  for (const Node* node : nodes) {
    if (!is_elementwise(node->op) && !is_reduction(node->op))
      needed_in_memory.insert(node->operands.begin(), node->operands.end());
  }
  // The rounded value that each activation is a function of, where there is just one.
  TensorMap<Tensor> sources;
  for (const Node* node : nodes) {
    const Tensor x = node->result();
    if (!activations.contains(x)) continue;
    TensorSet own;
    bool has_one_source = is_elementwise(node->op) || node->op == Op::Normalize;
    for (const Tensor& operand : node->operands) {
      if (sources.contains(operand)) own.insert(sources.at(operand));
      has_one_source = has_one_source && (sources.contains(operand) || !activations.contains(operand));
    }
    has_one_source = has_one_source && own.size() == 1;
    if (has_one_source && !needed_in_memory.contains(x)) rounded.erase(x);
    if (rounded.contains(x) || has_one_source) sources.emplace(x, rounded.contains(x) ? x : *own.begin());
  }
}

class Lowering {
 public:
  explicit Lowering(DType half) : half_(half) {}

  Graph lower(const Graph& graph, bool recomputes_activations) {
    const std::vector<const Node*> nodes = graph.nodes();
    TensorSet to_round = values_to_round(nodes);
    if (recomputes_activations) skip_recomputed(nodes, to_round);
    for (const Node* node : nodes) {
      const OriginScope scope(node->origin);
      if (keeps_narrow_weight(*node)) continue;
      const Tensor copy =
          node->op == Op::Parameter ? node->result() : apply(node->op, operands_for(*node), node->attributes);
      for (const Tensor& result : node->results()) {
        const Tensor value = copy.node().result(result.index());
        const bool is_rounded = value.dtype() == half_ || to_round.contains(result);
        if (is_rounded) {
          rounded_.insert(result);
          narrow_.emplace(result, as_half(value, half_));
        }
        wide_.emplace(result, is_rounded ? cast(narrow_.at(result), DType::float32) : value);
      }
    }
    Graph result{graph.parameters, {}};
    for (const Tensor& value : graph.results) result.results.push_back(wide_.at(value));
    return result;
  }

 private:
  /// Handles a parameter that is held in 16 bits, or its widening. Returns whether the node is either.
  bool keeps_narrow_weight(const Node& node) {
    const Tensor result = node.result();
    const Tensor weight = node.op == Op::Convert ? node.operands[0] : result;
    if (weight.node().op != Op::Parameter || !is_half(weight.dtype())) return false;
    wide_.emplace(result, node.op == Op::Convert ? cast(weight, DType::float32) : weight);
    if (weight.dtype() == half_) {
      rounded_.insert(result);
      narrow_.emplace(result, weight);
    }
    return true;
  }

  std::vector<Tensor> operands_for(const Node& node) {
    const std::span<const Tensor> moved = moved_operands(node);
    const bool moves_narrow = std::ranges::all_of(moved, [&](const Tensor& x) { return rounded_.contains(x); });
    const size_t narrow_count = is_lowered_product(node) ? factor_count(node.op) : moves_narrow ? moved.size() : 0;
    std::vector<Tensor> operands;
    operands.reserve(node.operands.size());
    for (const Tensor& x : node.operands) {
      if (operands.size() < narrow_count && !narrow_.contains(x)) narrow_.emplace(x, as_half(wide_.at(x), half_));
      operands.push_back(operands.size() < narrow_count ? narrow_.at(x) : wide_.at(x));
    }
    return operands;
  }

  DType half_;
  /// Each value's copy in its original type.
  TensorMap<Tensor> wide_;
  /// The half-precision copies of rounded values, and of any other value that a product reads.
  TensorMap<Tensor> narrow_;
  TensorSet rounded_;
};

}  // namespace

Graph lower_precision(const Graph& graph, DType half, bool recomputes_activations) {
  return Lowering(half).lower(graph, recomputes_activations);
}

}  // namespace fulltilt
