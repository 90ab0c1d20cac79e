#include "transforms/gradient_rules.h"

#include <algorithm>
#include <numbers>

#include "core/check.h"
#include "core/integers.h"
#include "graph/attention.h"
#include "graph/primitives.h"
#include "graph/warp.h"
#include "transforms/differentiate.h"
#include "transforms/windows.h"

namespace fulltilt {
namespace {

Tensor concatenate_gradient(const Node& node, const Tensor& g, size_t operand) {
  const int64_t axis = node.get<int64_t>();
  Shape start(g.rank(), 0);
  for (size_t i = 0; i < operand; ++i) start[axis] += node.operands[i].extent(axis);
  return slice(g, start, node.operands[operand].shape());
}

Tensor slice_gradient(const Tensor& x, const SliceSpec& spec, const Tensor& g) {
  Shape after = x.shape();
  for (size_t i = 0; i < after.size(); ++i) after[i] -= spec.start[i] + spec.shape[i];
  return pad(g, spec.start, after);
}

Tensor batch_gather_gradient(const Tensor& x, const Tensor& indices, int64_t batch_axes, const Tensor& g) {
  const Tensor clamped = minimum(maximum(indices, 0), x.extent(batch_axes) - 1);
  return scatter(zeros_like(x), clamped, g, {batch_axes, Op::Add});
}

Tensor scatter_gradient(const Node& node, const Tensor& g, bool is_for_array) {
  const Tensor& x = node.operands[0];
  const Tensor& indices = node.operands[1];
  const Tensor& updates = node.operands[2];
  const auto& spec = node.get<ScatterSpec>();
  const int64_t axis = spec.batch_axes;
  const auto spread = [&](const Tensor& each) {
    return broadcast_in(each, updates.shape(), axis_range(indices.rank()));
  };
  const auto at_cells = [&](const Tensor& cells) { return batch_gather(cells, indices, axis); };
  const auto into = [&](const Tensor& start, const Tensor& values, Op op) {
    return scatter(start, indices, values, {axis, op});
  };
  const Tensor lands = spread(less_equal(0, indices) & less(indices, x.extent(axis)));
  if (spec.combiner == Op::Add) return is_for_array ? g : where(lands, at_cells(g), 0);
  if (spec.combiner == Op::Multiply) {
    if (is_for_array) return into(g, updates, Op::Multiply);
    // The product of a cell's other factors, of which some may be zero.
    const Tensor is_zero = equal(updates, 0);
    const Tensor factors = where(is_zero, 1, updates);
    const Tensor zeros = cast(is_zero, DType::float32);
    const Tensor has_no_other_zero = equal(at_cells(into(zeros_like(x), zeros, Op::Add)), zeros);
    return where(lands & has_no_other_zero, at_cells(into(g * x, factors, Op::Multiply)) / factors, 0);
  }
  // The updates that a cell ended up with share its gradient. So does its old value, if a maximum or a minimum kept it.
  const Tensor y = node.result();
  const Tensor wins = lands & equal(at_cells(y), updates);
  const Tensor winners = into(zeros_like(x), cast(wins, DType::float32), Op::Add);
  const Tensor stays = spec.combiner ? equal(x, y) : equal(winners, 0);
  const Tensor each = g / maximum(winners + cast(stays, DType::float32), 1);
  return is_for_array ? where(stays, each, 0) : where(wins, at_cells(each), 0);
}

/// Tied extremes share the gradient evenly.
Tensor extreme_gradient(const Tensor& x, const Tensor& y, const Axes& axes, const Tensor& g) {
  const Tensor tied = equal(x, broadcast_over(y, x.shape(), axes));
  return where(tied, broadcast_over(g / sum(cast(tied, DType::float32), axes), x.shape(), axes), 0);
}

Tensor dot_gradient(const Node& node, const Tensor& g, size_t operand) {
  const auto& spec = node.get<DotSpec>();
  const bool left = operand == 0;
  const Tensor& other = node.operands[1 - operand];
  const Axes& own_batch = left ? spec.lhs_batch : spec.rhs_batch;
  const Axes& own_contracting = left ? spec.lhs_contracting : spec.rhs_contracting;
  const Axes& other_batch = left ? spec.rhs_batch : spec.lhs_batch;
  const Axes& other_contracting = left ? spec.rhs_contracting : spec.lhs_contracting;
  const Axes own_free = other_axes(node.operands[operand].rank(), join(own_batch, own_contracting));
  const Axes other_free = other_axes(other.rank(), join(other_batch, other_contracting));

  const Axes g_batch = axis_range(std::ssize(own_batch));
  const Axes g_other = axis_range(std::ssize(other_free), std::ssize(own_batch) + (left ? std::ssize(own_free) : 0));
  // The other operand's contracted axes come out in ascending order. `partners` are this operand's matching axes.
  Axes order = axis_range(std::ssize(other_contracting));
  std::ranges::sort(order, {}, [&](int64_t i) { return other_contracting[i]; });
  const Axes partners = pick(own_contracting, order);

  // Multiply in whichever order needs no transpose afterwards, if either does.
  const Axes swapped = join(join(own_batch, partners), own_free);
  if (std::ranges::is_sorted(swapped)) return dot(other, g, {other_free, g_other, other_batch, g_batch});
  return transpose(dot(g, other, {g_other, other_free, g_batch, other_batch}),
                   inverse_permutation(join(join(own_batch, own_free), partners)));
}

/// A convolution is linear in each of images, kernel and output gradient; any two give the third's gradient.
Tensor convolution_gradient(const Node& node, const Tensor& g, size_t operand) {
  const std::array producers{Op::ConvInputGrad, Op::ConvKernelGrad, Op::Conv};
  const auto given = static_cast<size_t>(std::ranges::find(producers, node.op) - producers.begin());
  std::vector<Tensor> roles = node.operands;
  roles.insert(roles.begin() + static_cast<int64_t>(given), g);
  const size_t wanted = operand < given ? operand : operand + 1;
  roles.erase(roles.begin() + static_cast<int64_t>(wanted));
  return apply(producers.at(wanted), roles, node.attributes);
}

Tensor at_first_maximum(const Tensor& images, const WindowSpec& spec, const Tensor& values) {
  const Tensor cells = windows(values, spec, 0);
  const Tensor chosen = broadcast_over(first_maximum_cells(images, spec), cells.shape(), cell_axes);
  return sum(where(equal(cell_numbers(cells.shape()), chosen), cells, 0), cell_axes);
}

Tensor normalize_gradient(const Node& node, int result, const Tensor& g) {
  const auto& spec = node.get<NormalizeSpec>();
  const Tensor& x = node.operands[0];
  const auto wide = [&](const Tensor& statistic) { return broadcast_over(statistic, x.shape(), spec.axes); };
  const int64_t count = x.size() / node.result(1).size();
  if (result == 1) return wide(g / count);
  if (result == 2) return wide(2 * g / count) * (x - wide(node.result(1)));
  const Tensor y = node.result(0);
  const Tensor projected = g - wide(mean(g, spec.axes)) - (y * wide(mean(g * y, spec.axes)));
  return projected * wide(rsqrt(node.result(2) + spec.epsilon));
}

Tensor cross_entropy_gradient(const Node& node, const Tensor& g, size_t operand) {
  const Tensor& logits = node.operands[0];
  const Tensor& targets = node.operands[1];
  if (operand == 1) return -(expand_dims(g, -1) * log_softmax(logits));
  return expand_dims(g, -1) * ((softmax(logits) * sum(targets, {-1}, true)) - targets);
}

/// Each operand's gradient makes its own AttentionGrad node, and `simplify` later merges them into one.
Tensor attention_gradient(const Node& node, const Tensor& g, size_t operand) {
  std::vector<Tensor> operands = node.operands;
  operands.insert(operands.begin() + attention_floats(Op::Attention), g);
  return apply(Op::AttentionGrad, operands, node.attributes).node().result(static_cast<int>(operand));
}

/// Differentiates a composite through its decomposition. This serves gradients that are too rare to merit a rule.
template <class Decompose>
Tensor through_primitives(const Node& node, const Tensor& g, size_t operand, const Decompose& decompose) {
  std::vector<Tensor> operands = node.operands;
  // Other operands may depend on this operand, so the partial derivative is taken with respect to a copy of it.
  operands[operand] = alias_of(operands[operand]);
  return grad(sum(decompose(operands) * g), operands[operand]);
}

Tensor second_attention_gradient(const Node& node, int result, const Tensor& g, size_t operand) {
  return through_primitives(node, g, operand, [&](const std::vector<Tensor>& operands) {
    return decompose_attention(node.op, operands, node.get<AttentionSpec>())[result];
  });
}

}  // namespace

Tensor operand_gradient(const Node& node, int result, const Tensor& gradient, size_t operand) {
  const Tensor& g = gradient;
  const Tensor& x = node.operands[operand];
  const Tensor y = node.result(result);
  const bool first = operand == 0;
  const Tensor& other = node.operands[first ? node.operands.size() - 1 : 0];
  switch (node.op) {
    case Op::Parameter:
    case Op::Scalar:
    case Op::Constant:
    case Op::Iota:
    case FULLTILT_BITWISE_OPS:
    case FULLTILT_COMPARISON_OPS:
    case Op::Bitcast:
    case Op::ArgSort:
    case Op::StopGradient:
    case Op::Sign:
    case Op::Floor: return {};
    case Op::Convert:
    case Op::Add: return g;
    case Op::Negate: return -g;
    case Op::Abs: return g * sign(x);
    case Op::Sqrt: return g * 0.5 / y;
    case Op::Rsqrt: return g * -0.5 * y / x;
    case Op::Exp: return g * y;
    case Op::Expm1: return g * (y + 1);
    case Op::Log: return g / x;
    case Op::Log1p: return g / (x + 1);
    case Op::Sin: return g * cos(x);
    case Op::Cos: return -(g * sin(x));
    case Op::Tanh: return g * (1 - square(y));
    case Op::Erf: return g * (2 * std::numbers::inv_sqrtpi) * exp(-square(x));
    case Op::Logistic: return g * y * (1 - y);
    case Op::Relu: return where(greater(y, 0), g, 0);
    case Op::Subtract: return first ? g : -g;
    case Op::Multiply: return g * other;
    case Op::Divide: return first ? g / other : -(g * y / x);
    case Op::Maximum:
    case Op::Minimum: return where(equal(x, y), where(equal(other, y), g * 0.5, g), 0);
    case Op::Power:
      if (first) return where(equal(other, 0), 0, g * other * power(x, other - 1));
      return g * y * log(where(equal(other, 0), 1, other));
    case Op::Remainder: return first ? g : -(g * (other - y) / x);
    case Op::Select: return operand == 1 ? where(other, g, 0) : where(other, 0, g);
    case Op::Broadcast: return sum(g, other_axes(g.rank(), node.get<BroadcastSpec>().axes));
    case Op::Reshape: return reshape(g, x.shape());
    case Op::Transpose: return transpose(g, inverse_permutation(node.get<Axes>()));
    case Op::Reverse: return flip(g, node.get<Axes>());
    case Op::Slice: return slice_gradient(x, node.get<SliceSpec>(), g);
    case Op::Pad: return slice(g, node.get<PadSpec>().before, x.shape());
    case Op::Concatenate: return concatenate_gradient(node, g, operand);
    case Op::Gather: return scatter_add(zeros_like(x), node.operands[1], g, node.get<int64_t>());
    case Op::ScatterAdd: return first ? g : take(g, node.operands[1], node.get<int64_t>());
    case Op::BatchGather: return batch_gather_gradient(x, other, node.get<int64_t>(), g);
    case Op::Scatter: return scatter_gradient(node, g, first);
    case Op::UpdateRow: return first ? update_row(g, node.operands[1], zeros_like(other)) : take(g, node.operands[1]);
    case Op::ReduceSum: return broadcast_over(g, x.shape(), node.get<Axes>());
    case Op::ReduceMax:
    case Op::ReduceMin: return extreme_gradient(x, y, node.get<Axes>(), g);
    case Op::Dot: return dot_gradient(node, g, operand);
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvKernelGrad: return convolution_gradient(node, g, operand);
    case Op::MaxPool: return apply(Op::MaxPoolGrad, {x, g}, node.attributes);
    case Op::MaxPoolGrad: return first ? Tensor{} : at_first_maximum(other, node.get<WindowSpec>(), g);
    case Op::SumPool: return apply(Op::SumPoolGrad, {g}, node.attributes);
    case Op::SumPoolGrad: return apply(Op::SumPool, {g}, node.attributes);
    case Op::Normalize: return normalize_gradient(node, result, g);
    case Op::LogSoftmax: return g - (exp(y) * sum(g, {node.get<int64_t>()}, true));
    case Op::Softmax: return y * (g - sum(g * y, {node.get<int64_t>()}, true));
    case Op::CrossEntropy: return cross_entropy_gradient(node, g, operand);
    case Op::GatherWithin: return through_primitives(node, g, operand, decompose_warp);
    case Op::Attention: return attention_gradient(node, g, operand);
    case Op::AttentionGrad: return second_attention_gradient(node, result, g, operand);
    case Op::AllReduce:
    case Op::ReduceScatter:
    case Op::AllGather: fault("a step is differentiated before it is split over replicas");
    case Op::Barrier: return std::cmp_equal(operand, result) ? g : Tensor{};
    case Op::Case:
    case Op::Scan:
    case Op::Loop: fault("a node with subgraphs has one gradient rule for all its operands");
  }
  fault("unknown primitive");
}

}  // namespace fulltilt
