#include "transforms/batch_shares.h"

#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/scalars.h"
#include "graph/strides.h"

namespace fulltilt {
namespace {

/// All-gathers `part`, concatenates the parts along `axis`, and drops the padding beyond `extent`.
Tensor all_gathered_along(const Tensor& part, int64_t axis, const CollectiveSpec& over, int64_t extent) {
  if (over.replicas == 1) return part;
  Axes order = axis_range(part.rank(), 1);
  order.insert(order.begin() + axis, 0);
  const Tensor padded =
      reshape(transpose(apply(Op::AllGather, {part}, over), order), spliced(part.shape(), axis, {-1}));
  return strided_slice(padded, axis, {0, extent});
}

}  // namespace

Tensor BatchShares::own_positions(int64_t extent, int64_t runs) const {
  const int64_t run = extent / runs;
  const Tensor in_run = positions_in_run(own_extent(run));
  const Tensor inside = is_padded() ? minimum(in_run, run - 1) : in_run;
  return runs == 1 ? inside : reshape(expand_dims(arange(runs) * run, 1) + inside, {-1});
}

Tensor BatchShares::share_of(const Tensor& whole, BatchSplit split) const {
  return take(whole, own_positions(whole.extent(split.axis), split.runs), split.axis);
}

Tensor BatchShares::whole_of(const Tensor& share, BatchSplit split, const Shape& shape) const {
  const int64_t run = shape[split.axis] / split.runs;
  const bool has_runs = split.runs > 1;
  const Tensor by_runs = has_runs ? reshape(share, spliced(share.shape(), split.axis, {split.runs, -1})) : share;
  const int64_t axis = split.axis + (has_runs ? 1 : 0);
  const Tensor of_replica = all_gathered_along(by_runs, axis, {partition_.microbatches, Op::ReduceSum, true},
                                               run / partition_.batch_size() * partition_.share());
  return reshape(all_gathered_along(of_replica, axis, {partition_.replicas}, run), shape);
}

Tensor BatchShares::without_padding(const Tensor& share, BatchSplit split, Op reduction) const {
  if (!is_padded()) return share;
  const int64_t count = share.extent(split.axis) / split.runs;
  const int64_t each = count / partition_.microbatch_size();
  Tensor is_real = less(positions_in_run(count), each * partition_.batch_size());
  if (partition_.microbatches > 1) is_real = is_real & less(positions_in_share(count), each * partition_.share());
  if (split.runs > 1) is_real = reshape(broadcast_to(is_real, {split.runs, count}), {-1});
  return where(broadcast_in(is_real, share.shape(), {split.axis}), share, reduction_identity(reduction, share.dtype()));
}

Tensor BatchShares::combined(Tensor part, Op reduction) const {
  if (partition_.microbatches > 1)
    part = apply(Op::AllReduce, {part}, CollectiveSpec{partition_.microbatches, reduction, true});
  return partition_.replicas > 1 ? all_reduce(part, partition_.replicas, reduction) : part;
}

Tensor BatchShares::positions_in_share(int64_t count) const {
  return partition_.microbatches > 1 ? (partition_.microbatch * count) + arange(count) : arange(count);
}

Tensor BatchShares::positions_in_run(int64_t count) const {
  if (partition_.replicas == 1) return positions_in_share(count);
  return (partition_.replica * (count / partition_.microbatch_size() * partition_.share())) + positions_in_share(count);
}

}  // namespace fulltilt
