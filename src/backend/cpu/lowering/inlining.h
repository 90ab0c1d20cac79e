// Which values are kept in memory, and which are computed inside the loops that use them.
#pragma once

#include "graph/graph.h"

namespace fulltilt::cpu {

/// The tensor that `x` is a reshape of, or else `x` itself. A tensor and its reshapes share one buffer.
Tensor under_reshapes(Tensor x);

/// Whether the primitive cannot be computed an element at a time in a fused loop, so that its operands and results must
/// be in memory.
bool is_opaque(Op op);

/// Whether a reduction is short enough to be fully unrolled for each result, as those of pooling are.
bool is_unrolled(const Node& reduction);

class Inlining {
 public:
  explicit Inlining(const Graph& graph);

  /// Whether `x` is computed once, and not by each user. Fusion may yet find that it need not leave the registers.
  bool is_stored(const Tensor& x) const { return stored_.contains(x); }
  /// Whether `x` is inlined into its only user, which may therefore contract it into a fused multiply-add.
  bool is_inlined_once(const Tensor& x) const { return !is_stored(x) && user_counts_.at(x) == 1; }

 private:
  void store(const Tensor& x);
  void store_required(const Node& node);
  void store_behind_views(const Tensor& x);
  void store_shared(const std::vector<const Node*>& nodes);
  bool is_cheap_to_repeat(const Tensor& x, int64_t most_cycles) const;

  TensorSet stored_;
  /// Values that need no memory and next to no work: constants, and index arithmetic.
  TensorSet trivial_;
  TensorMap<int> user_counts_;
};

}  // namespace fulltilt::cpu
