#include "transforms/batch_rules.h"

#include "core/check.h"
#include "core/integers.h"

namespace fulltilt {
namespace {

/// For each operand, the axis along which it is split, or nothing if it is needed whole.
using OperandAxes = std::vector<std::optional<int64_t>>;

constexpr std::nullopt_t whole = std::nullopt;

std::optional<int64_t> position_in(const Axes& axes, int64_t axis) {
  const auto found = std::ranges::find(axes, axis);
  return found == axes.end() ? std::nullopt : std::optional(found - axes.begin());
}

/// The split of the shape `to` that gives each replica the same elements as `split` of `from`.
std::optional<BatchSplit> after_reshape(const Shape& from, BatchSplit split, const Shape& to, int64_t batch_size) {
  const int64_t outer = element_count({from.begin(), from.begin() + split.axis}) * split.runs;
  for (int64_t axis = 0, before = 1; axis < std::ssize(to); before *= to[axis++]) {
    if (outer % before == 0 && to[axis] % (outer / before * batch_size) == 0) return BatchSplit{axis, outer / before};
  }
  return std::nullopt;
}

/// A Slice, Pad or Concatenate can be computed on shares if it moves only whole runs along the split axis.
std::optional<OperandSplits> in_whole_runs(const Node& node, BatchSplit result) {
  const int64_t run = node.types[0].shape[result.axis] / result.runs;
  if (node.op == Op::Slice && node.get<SliceSpec>().start[result.axis] % run != 0) return std::nullopt;
  if (node.op == Op::Pad && node.get<PadSpec>().before[result.axis] % run != 0) return std::nullopt;
  OperandSplits splits;
  for (const Tensor& x : node.operands) {
    if (x.extent(result.axis) % run != 0) return std::nullopt;
    splits.emplace_back(BatchSplit{result.axis, x.extent(result.axis) / run});
  }
  return splits;
}

bool moves_runs(const Node& node) { return node.op == Op::Slice || node.op == Op::Pad || node.op == Op::Concatenate; }

std::optional<OperandSplits> with_runs(const std::optional<OperandAxes>& axes, int64_t runs) {
  if (!axes) return std::nullopt;
  OperandSplits splits;
  for (const std::optional<int64_t>& axis : *axes)
    splits.push_back(axis ? std::optional(BatchSplit{*axis, runs}) : whole);
  return splits;
}

OperandAxes of_dot(const Node& node, int64_t axis) {
  const auto& spec = node.get<DotSpec>();
  if (axis < std::ssize(spec.lhs_batch)) return {spec.lhs_batch[axis], spec.rhs_batch[axis]};
  const Axes rows = other_axes(node.operands[0].rank(), join(spec.lhs_batch, spec.lhs_contracting));
  const Axes columns = other_axes(node.operands[1].rank(), join(spec.rhs_batch, spec.rhs_contracting));
  const int64_t free = axis - std::ssize(spec.lhs_batch);
  if (free < std::ssize(rows)) return {rows[free], whole};
  return {whole, columns[free - std::ssize(rows)]};
}

OperandAxes of_gather(const Node& node, int64_t axis) {
  const int64_t first = node.get<int64_t>();
  const int64_t index_rank = node.operands[1].rank();
  if (axis < first || gathers_in_place(node)) return {axis, whole};
  if (axis < first + index_rank) return {whole, axis - first};
  return {axis - index_rank + 1, whole};
}

OperandAxes of_batch_gather(const Node& node, int64_t axis) {
  const int64_t batch_axes = node.get<int64_t>();
  const int64_t index_rank = node.operands[1].rank();
  if (axis < batch_axes) return {axis, axis};
  if (axis < index_rank) return {whole, axis};
  return {axis - index_rank + batch_axes + 1, whole};
}

std::optional<OperandAxes> of_scatter(const Node& node, int64_t axis) {
  const int64_t batch_axes = node.get<ScatterSpec>().batch_axes;
  if (axis == batch_axes) return std::nullopt;
  return axis < batch_axes ? OperandAxes{axis, axis, axis}
                           : OperandAxes{axis, whole, axis + node.operands[1].rank() - batch_axes - 1};
}

/// The rules of the primitives whose operands have as many runs as their results.
std::optional<OperandAxes> axes_for_share(const Node& node, int64_t axis) {
  const auto only_if = [](bool holds, const OperandAxes& axes) { return holds ? std::optional(axes) : std::nullopt; };
  OperandAxes alike(node.operands.size(), axis);
  switch (node.op) {
    case Op::Iota:
    case FULLTILT_ELEMENTWISE_OPS:
    case Op::CrossEntropy: return alike;
    case Op::Broadcast: return OperandAxes{position_in(node.get<BroadcastSpec>().axes, axis)};
    case Op::Transpose: return OperandAxes{node.get<Axes>()[axis]};
    case Op::Reverse: return only_if(!contains(node.get<Axes>(), axis), alike);
    case Op::LogSoftmax:
    case Op::Softmax: return only_if(axis != node.get<int64_t>(), alike);
    case Op::Gather: return of_gather(node, axis);
    case Op::BatchGather: return of_batch_gather(node, axis);
    case Op::Scatter: return of_scatter(node, axis);
    case Op::UpdateRow: return only_if(axis > 0, {axis, whole, axis - 1});
    case Op::ArgSort: return only_if(axis < node.operands[0].rank() - 1, alike);
    case Op::ScatterAdd:
      return only_if(axis != node.get<int64_t>(),
                     {axis, whole, axis < node.get<int64_t>() ? axis : axis + node.operands[1].rank() - 1});
    case Op::ReduceSum:
    case Op::ReduceMax:
    case Op::ReduceMin: return OperandAxes{other_axes(node.operands[0].rank(), node.get<Axes>())[axis]};
    case Op::Dot: return of_dot(node, axis);
    case Op::Conv: return only_if(axis == 0, {0, whole});
    case Op::ConvInputGrad: return only_if(axis == 0, {whole, 0});
    case Op::MaxPool:
    case Op::MaxPoolGrad:
    case Op::SumPool:
    case Op::SumPoolGrad:
    case Op::Attention:
    case Op::AttentionGrad:
    case Op::GatherWithin: return only_if(axis == 0, alike);
    case Op::Normalize: return only_if(!contains(node.get<NormalizeSpec>().axes, axis), alike);
    case Op::Reshape:
    case Op::Slice:
    case Op::Pad:
    case Op::Concatenate: fault("this primitive may change the number of runs");
    // `split_over_replicas` splits the subgraphs of control flow.
    case Op::Case:
    case Op::Scan:
    case Op::Loop:
    case Op::Parameter:
    case Op::Scalar:
    case Op::Constant:
    case Op::ConvKernelGrad:
    case Op::AllReduce:
    case Op::AllGather:
    case Op::ReduceScatter:
    case Op::Barrier: return std::nullopt;
  }
  fault("unknown primitive");
}

std::optional<OperandAxes> axes_for_partial(const Node& node, size_t operand, int64_t axis) {
  if (is_reduction(node.op) && contains(node.get<Axes>(), axis)) return OperandAxes{axis};
  if (node.op == Op::ConvKernelGrad && axis == 0) return OperandAxes{0, 0};
  if (node.op == Op::Dot) {
    const auto& spec = node.get<DotSpec>();
    if (const auto pair = position_in(operand == 0 ? spec.lhs_contracting : spec.rhs_contracting, axis))
      return OperandAxes{spec.lhs_contracting[*pair], spec.rhs_contracting[*pair]};
  }
  if (node.op == Op::ScatterAdd && operand > 0) {
    const int64_t first = node.get<int64_t>();
    const int64_t of_indices = operand == 1 ? axis : axis - first;
    if (of_indices >= 0 && of_indices < node.operands[1].rank())
      return OperandAxes{whole, of_indices, of_indices + first};
  }
  if (node.op == Op::Scatter && operand > 0 && node.get<ScatterSpec>().combiner == Op::Add &&
      axis >= node.get<ScatterSpec>().batch_axes && axis < node.operands[1].rank())
    return OperandAxes{whole, axis, axis};
  return std::nullopt;
}

}  // namespace

bool gathers_in_place(const Node& node) {
  return node.op == Op::Gather && node.operands[1].node().op == Op::Iota &&
         node.operands[1].size() == node.operands[0].extent(node.get<int64_t>());
}

std::optional<OperandSplits> splits_for_share(const Node& node, BatchSplit result, int64_t batch_size) {
  if (moves_runs(node)) return in_whole_runs(node, result);
  if (node.op != Op::Reshape) return with_runs(axes_for_share(node, result.axis), result.runs);
  const std::optional<BatchSplit> own =
      after_reshape(node.types[0].shape, result, node.operands[0].shape(), batch_size);
  return own ? std::optional(OperandSplits{own}) : std::nullopt;
}

std::optional<BatchSplit> split_of_result(const Node& node, size_t operand, BatchSplit own, int64_t batch_size) {
  const Shape& from = node.operands[operand].shape();
  const Shape& shape = node.types[0].shape;
  if (node.op == Op::Reshape) return after_reshape(from, own, shape, batch_size);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const BatchSplit result{axis, moves_runs(node) ? shape[axis] * own.runs / from[own.axis] : own.runs};
    if (result.runs == 0 || shape[axis] % (result.runs * batch_size) != 0) continue;
    const std::optional<OperandSplits> splits = splits_for_share(node, result, batch_size);
    if (splits && (*splits)[operand] == own) return result;
  }
  return std::nullopt;
}

std::optional<OperandSplits> splits_for_partial(const Node& node, size_t operand, BatchSplit own) {
  return with_runs(axes_for_partial(node, operand, own.axis), own.runs);
}

}  // namespace fulltilt
