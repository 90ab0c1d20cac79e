// Builders for the primitives that the public operations do not expose.
#pragma once

#include <optional>

#include "fulltilt/ops.h"
#include "graph/graph.h"

namespace fulltilt {

/// Turns an axis that may count from the end into one in [0, rank).
int64_t resolve_axis(int64_t axis, int64_t rank);

Tensor parameter(TensorType type, std::string name = {});
/// Throws if an integer type cannot hold `value`.
Tensor scalar(double value, DType dtype = DType::float32);
/// The value of every element, if `x` is a scalar constant or a broadcast of one.
std::optional<double> uniform_value(const Tensor& x);

/// An element-wise primitive, with broadcasting.
Tensor binary(Op op, const Operand& a, const Operand& b);
/// Axis i of `x` becomes axis `axes[i]` of `shape`.
Tensor broadcast_in(const Tensor& x, const Shape& shape, const Axes& axes);
/// Broadcasts `x`, which has the shape left by reducing `axes` of `shape`, back to `shape`.
Tensor broadcast_over(const Tensor& x, const Shape& shape, const Axes& axes);
/// Each element's position along `axis`.
Tensor positions(const Shape& shape, int64_t axis);

Tensor dot(const Tensor& lhs, const Tensor& rhs, DotSpec spec);
/// Adds `updates` to the cells of `x` that `take(x, indices, axis)` reads.
Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis);
/// Gathers along the axis after the first `batch_axes`, which `indices` has too: [batch..., n, rest...] and
/// [batch..., positions...] give [batch..., positions..., rest...]. An index is clamped, as in `take`.
Tensor batch_gather(const Tensor& x, const Tensor& indices, int64_t batch_axes);
/// Combines `updates` into the cells of `x` that `batch_gather` reads. An update whose index is out of range is
/// dropped. Of several that replace one cell, any may win.
Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, const ScatterSpec& spec);
/// The first `count` positions along the last axis, in ascending order of int32 keys. Later keys break ties, and then
/// the positions do.
Tensor argsort(const std::vector<Tensor>& keys, int64_t count);
/// `x` with one position of its first axis replaced. The position is clamped.
Tensor update_row(const Tensor& x, const Tensor& position, const Tensor& row);

/// The same 32 bits as another type.
Tensor bitcast(const Tensor& x, DType dtype);
/// Rounds float32 to bfloat16 or float16. `cast` turns it back.
Tensor as_half(const Tensor& x, DType half);

/// The sum, the maximum or the minimum of the replicas' values.
Tensor all_reduce(const Tensor& x, int64_t replicas, Op reduction = Op::ReduceSum);
/// Stacks the replicas' values along a new first axis.
Tensor all_gather(const Tensor& x, int64_t replicas);
/// Sums the replicas' values, which have a row for each replica, and gives each replica its row.
Tensor reduce_scatter(const Tensor& x);

struct Normalized {
  Tensor value;
  Tensor mean;
  Tensor variance;
};
/// (x - mean) / sqrt(variance + epsilon), with the mean and the biased variance taken over `axes`.
Normalized normalize(const Tensor& x, const Axes& axes, double epsilon);
/// -sum(targets * log_softmax(logits)) over the last axis. A zero target ignores its logit, even an infinite one.
Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& targets);

/// An optimization barrier: returns `values` unchanged, and no transform may look through it.
std::vector<Tensor> barrier(const std::vector<Tensor>& values);

/// Runs `body` a number of times that is known only at run time, and returns the last carried values. `operands` are
/// the carried values, then any loop invariants, then the trip count. The body's parameters match them, with the
/// iteration's number in place of the trip count, and its results are the next carried values.
std::vector<Tensor> counted_loop(Graph body, std::vector<Tensor> operands, bool is_conditional = false);

/// Runs one of `branches`. The last operand is the branch's index, and an index out of range selects the last branch.
/// Each branch takes the other operands, and returns new values for a prefix of them.
std::vector<Tensor> switch_case(const std::vector<Graph>& branches, std::vector<Tensor> operands);

}  // namespace fulltilt
