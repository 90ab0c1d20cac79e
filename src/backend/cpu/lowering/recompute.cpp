#include "backend/cpu/lowering/recompute.h"

#include <algorithm>

#include "backend/cpu/lowering/inlining.h"
#include "backend/cpu/lowering/kernel.h"
#include "graph/primitives.h"
#include "transforms/rewrite.h"

namespace fulltilt::cpu {
namespace {

bool is_forward(const Node& node) { return node.origin.phase == Phase::forward; }

class Recomputer {
 public:
  explicit Recomputer(const Graph& graph) : inlining_(graph) {
    for (const Node* node : graph.nodes()) {
      if (!is_forward(*node) && !is_product(node->op)) visit_sources(*node, kept_);
    }
  }

  std::vector<Tensor> rewritten(const Node& original, const Node& copy) {
    if (is_forward(original) || !is_product(original.op)) return {};
    std::vector<Tensor> operands = copy.operands;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (is_worth_it(original, original.operands[i])) operands[i] = again(original.operands[i], operands[i], true);
    }
    return {apply(copy.op, operands, copy.attributes)};
  }

 private:
  bool is_stored(const Tensor& x) const { return inlining_.is_stored(under_reshapes(x)); }

  /// Adds the values that computing `node` reads or inlines.
  void visit_sources(const Node& node, TensorSet& found) const {
    for (const Tensor& operand : node.operands) {
      const Tensor x = under_reshapes(operand);
      if (found.insert(x).second && !is_stored(x)) visit_sources(x.node(), found);
    }
  }

  bool is_worth_it(const Node& product, const Tensor& operand) const {
    const Tensor x = under_reshapes(operand);
    // With so many multiplications for each element, the extra store costs the step about 1% at most.
    constexpr int64_t fewest_multiplications = 128;
    constexpr int64_t most_cycles = 64;
    if (!is_forward(x.node()) || !is_elementwise(x.node().op) || kept_.contains(x) ||
        byte_size(x.type()) < smallest_recomputed_bytes ||
        product.result().size() < fewest_multiplications * x.shape().back())
      return false;
    TensorSet sources;
    visit_sources(x.node(), sources);
    int64_t cycles = 0;
    for (const Tensor& source : sources) {
      if (is_stored(source) && 4 * source.size() > x.size() && !kept_.contains(source)) return false;
      if (!is_stored(source) && is_elementwise(source.node().op)) cycles += cycles_of(source.node().op, source.dtype());
    }
    return cycles <= most_cycles;
  }

  /// `copy` is what `original` has become in the new graph.
  Tensor again(const Tensor& original, const Tensor& copy, bool is_result) {
    if (!is_result && is_stored(original)) return copy;
    if (const auto known = recomputed_.find(original); known != recomputed_.end()) return known->second;
    const Node& node = original.node();
    std::vector<Tensor> operands = copy.node().operands;
    for (size_t i = 0; i < operands.size(); ++i)
      operands[i] = again(node.operands[i], operands[i], is_result && node.op == Op::Reshape);
    return recomputed_[original] = apply(node.op, operands, node.attributes);
  }

  Inlining inlining_;
  /// What the backward pass needs for anything but its products.
  TensorSet kept_;
  TensorMap<Tensor> recomputed_;
};

}  // namespace

Graph recompute_activations(const Graph& graph) {
  Recomputer recomputer(graph);
  return rewrite_own_nodes(
      graph, [&](const Node& original, const Node& copy) { return recomputer.rewritten(original, copy); });
}

}  // namespace fulltilt::cpu
