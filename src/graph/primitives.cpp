#include "graph/primitives.h"

#include "core/check.h"
#include "core/integers.h"
#include "graph/scalars.h"

namespace fulltilt {

int64_t resolve_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for a tensor of {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Tensor parameter(TensorType type, std::string name) {
  return apply(Op::Parameter, {}, ParameterSpec{std::move(type), std::move(name)});
}

Tensor scalar(double value, DType dtype) { return apply(Op::Scalar, {}, ScalarSpec{dtype, represent(value, dtype)}); }

std::optional<double> uniform_value(const Tensor& x) {
  const Node* node = &x.node();
  while (node->op == Op::Broadcast || node->op == Op::Reshape) node = &node->operands[0].node();
  if (node->op != Op::Scalar) return std::nullopt;
  return node->get<ScalarSpec>().value;
}

Tensor broadcast_in(const Tensor& x, const Shape& shape, const Axes& axes) {
  if (x.shape() == shape) return x;
  return apply(Op::Broadcast, {x}, BroadcastSpec{shape, axes});
}

Tensor broadcast_over(const Tensor& x, const Shape& shape, const Axes& axes) {
  return broadcast_in(x, shape, other_axes(std::ssize(shape), axes));
}

Tensor positions(const Shape& shape, int64_t axis) { return broadcast_in(arange(shape[axis]), shape, {axis}); }

Tensor dot(const Tensor& lhs, const Tensor& rhs, DotSpec spec) { return apply(Op::Dot, {lhs, rhs}, std::move(spec)); }

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis) {
  return apply(Op::ScatterAdd, {x, indices, updates}, axis);
}

Tensor batch_gather(const Tensor& x, const Tensor& indices, int64_t batch_axes) {
  return apply(batch_axes == 0 ? Op::Gather : Op::BatchGather, {x, indices}, batch_axes);
}

Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, const ScatterSpec& spec) {
  return apply(Op::Scatter, {x, indices, updates}, spec);
}

Tensor argsort(const std::vector<Tensor>& keys, int64_t count) { return apply(Op::ArgSort, keys, count); }

Tensor update_row(const Tensor& x, const Tensor& position, const Tensor& row) {
  return apply(Op::UpdateRow, {x, position, row});
}

Tensor bitcast(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : apply(Op::Bitcast, {x}, dtype); }

Tensor as_half(const Tensor& x, DType half) { return x.dtype() == half ? x : apply(Op::Convert, {x}, half); }

Tensor all_reduce(const Tensor& x, int64_t replicas, Op reduction) {
  return apply(Op::AllReduce, {x}, CollectiveSpec{replicas, reduction});
}

Tensor reduce_scatter(const Tensor& x) { return apply(Op::ReduceScatter, {x}, CollectiveSpec{x.extent(0)}); }

Tensor all_gather(const Tensor& x, int64_t replicas) { return apply(Op::AllGather, {x}, CollectiveSpec{replicas}); }

Normalized normalize(const Tensor& x, const Axes& axes, double epsilon) {
  const Tensor value = apply(Op::Normalize, {x}, NormalizeSpec{axes, epsilon});
  return {value, value.node().result(1), value.node().result(2)};
}

Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& targets) {
  return apply(Op::CrossEntropy, {logits, targets});
}

std::vector<Tensor> barrier(const std::vector<Tensor>& values) { return apply(Op::Barrier, values).node().results(); }

std::vector<Tensor> counted_loop(Graph body, std::vector<Tensor> operands, bool is_conditional) {
  const LoopSpec spec{std::make_shared<const Graph>(std::move(body)), is_conditional};
  return apply(Op::Loop, std::move(operands), spec).node().results();
}

std::vector<Tensor> switch_case(const std::vector<Graph>& branches, std::vector<Tensor> operands) {
  CaseSpec spec;
  for (const Graph& branch : branches) spec.branches.push_back(std::make_shared<const Graph>(branch));
  return apply(Op::Case, std::move(operands), std::move(spec)).node().results();
}

}  // namespace fulltilt
