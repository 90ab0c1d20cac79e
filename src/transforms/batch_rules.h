// How each primitive treats an axis along which its values are split by example. The axis may hold several positions
// for each example, as long as each example's lie together.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace fulltilt {

/// For each operand, the axis along which it is split, or nothing if it is needed whole.
using OperandAxes = std::vector<std::optional<int64_t>>;

/// How to compute a share of the node's first result along `axis`. Nothing if that takes more than shares.
std::optional<OperandAxes> axes_for_share(const Node& node, int64_t axis, int64_t batch_size);

/// If the node sums this axis of this operand away, or takes its extreme: how to compute one share's contribution.
std::optional<OperandAxes> axes_for_partial(const Node& node, size_t operand, int64_t axis);

/// Whether it is a gather of every position in order.
bool gathers_in_place(const Node& node);

}  // namespace fulltilt
