// Following the batch through one graph: the step, or the body of one of its loops or branches.
#pragma once

#include "graph/control_flow.h"
#include "transforms/batch_shares.h"

namespace fulltilt {

/// Each value is either split along one axis, or whole on every replica. Reducing that axis takes an all-reduce, and
/// any other use that needs every example an all-gather, so the graph's meaning never changes.
class Splitter {
 public:
  /// Follows the whole graph. Each of its parameters has the value of an argument, which is a share if it has a split.
  Splitter(const BatchPartition& partition, const Graph& graph, const Tensors& arguments, const OperandSplits& splits);

  std::optional<BatchSplit> split_of(const Tensor& x) const;
  /// This replica's share of `x`, or without a split all of `x`. If `x` is whole, as dropout's mask is, only the share
  /// is computed where that is possible.
  Tensor value(const Tensor& x, std::optional<BatchSplit> split, int depth = 0);
  Tensors values(const Tensors& originals, const OperandSplits& splits);
  /// The split of a whole parameter of which the graph has taken a share, if it has.
  std::optional<BatchSplit> share_taken_of(const Tensor& parameter) const;

  /// Names the first product with weights that runs on all-gathered examples, and the layer that gathered them. That is
  /// correct, but gains nothing from replicas.
  const std::optional<std::pair<std::string, std::string>>& repeated_work() const { return repeated_work_; }

 private:
  void visit(const Node& node);
  bool follow_an_operand(const Node& node);
  bool follow_random_numbers(const Node& node);
  void compute_share(const Node& node, BatchSplit split);
  bool compute_total(const Node& node, size_t operand, BatchSplit split);
  bool add_partial_sums(const Node& node);
  void normalize_across_replicas(const Node& node, BatchSplit split);
  void compute_whole(const Node& node);
  Tensor on_shares(const Node& node, BatchSplit split, const OperandSplits& splits, int depth);
  bool may_recompute(const Tensor& x) const;
  bool is_paired_draw(const Tensor& x) const;
  Tensor share_by_elements(const Tensor& x, BatchSplit split);
  Tensor whole(const Tensor& x);
  OperandSplits splits_of(const Tensors& originals) const;
  void define(const Tensors& originals, const Tensors& values, const OperandSplits& splits);

  // These are in split_control_flow.cpp.
  /// Returns false if the node must be computed whole.
  bool follow_control_flow(const Node& node);
  Tensors split_case(const Node& node, OperandSplits& of_results);
  Tensors split_loop(const Node& node, OperandSplits& of_results);
  bool split_scan_over_examples(const Node& node);

  const BatchPartition& partition_;
  BatchShares shares_;
  int64_t batch_size_;
  /// How each value that is split was computed. Every other value is in `wholes_` from the start.
  TensorMap<BatchSplit> splits_;
  TensorMap<Tensor> wholes_;
  TensorMap<std::map<BatchSplit, Tensor>> own_;
  TensorSet totals_;
  /// A replica's own term of each total that is a plain sum.
  TensorMap<Tensor> partial_sums_;
  /// The whole values that are computed from random bits.
  TensorSet drawn_;
  /// For whole values that come of an all-gather, the layer that needed it.
  TensorMap<std::string> gathered_by_;
  std::optional<std::pair<std::string, std::string>> repeated_work_;
};

}  // namespace fulltilt
