// How each primitive treats an axis along which its values are split by example.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace fulltilt {

/// Where the examples lie in a value. Its `axis` goes through the whole batch `runs` times, as when two batches have
/// been concatenated. Within a run, each example may have several positions, which lie together.
struct BatchSplit {
  int64_t axis;
  int64_t runs = 1;

  friend auto operator<=>(const BatchSplit&, const BatchSplit&) = default;
};

/// For each operand, how it is split, or nothing if it is needed whole.
using OperandSplits = std::vector<std::optional<BatchSplit>>;

/// How to split the operands in order to compute one replica's share of the node's first result. Nothing if the share
/// cannot be computed locally.
std::optional<OperandSplits> splits_for_share(const Node& node, BatchSplit result, int64_t batch_size);

/// The split of the node's first result that `splits_for_share` turns into this split of an operand, if there is one.
std::optional<BatchSplit> split_of_result(const Node& node, size_t operand, BatchSplit own, int64_t batch_size);

/// How to split the operands in order to compute one replica's partial result, if the node reduces or contracts the
/// split axis of `operand`. Otherwise nothing.
std::optional<OperandSplits> splits_for_partial(const Node& node, size_t operand, BatchSplit own);

/// Whether the node is a Gather of every position in order, and so returns its operand unchanged.
bool gathers_in_place(const Node& node);

}  // namespace fulltilt
