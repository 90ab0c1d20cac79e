// Going between a whole value and one replica's, or one microbatch's, share of it.
#pragma once

#include "transforms/batch_partition.h"
#include "transforms/batch_rules.h"

namespace fulltilt {

/// Every share has the same shape, so the last ones may be padded. Padding repeats the batch's last position.
class BatchShares {
 public:
  explicit BatchShares(BatchPartition partition) : partition_(std::move(partition)) {}

  /// The share of a length that is a multiple of the batch size.
  int64_t own_extent(int64_t extent) const { return extent / partition_.batch_size() * partition_.microbatch_size(); }
  /// Where the share's positions lie along a split axis of this extent.
  Tensor own_positions(int64_t extent, int64_t runs) const;
  Tensor share_of(const Tensor& whole, BatchSplit split) const;
  /// All-gathers the shares of a value of the shape `shape`.
  Tensor whole_of(const Tensor& share, BatchSplit split, const Shape& shape) const;

  /// Replaces padding with the reduction's identity. It selects instead of multiplying, as padding may hold NaN.
  Tensor without_padding(const Tensor& share, BatchSplit split, Op reduction) const;
  /// Reduces a partial result over the microbatches and then over the replicas, so that the replicas exchange it once.
  Tensor combined(Tensor part, Op reduction) const;

 private:
  bool is_padded() const { return partition_.batch_size() % (partition_.replicas * partition_.microbatches) != 0; }
  /// For the `count` positions that a share has of one run: their places in the replica's share, and in the run.
  Tensor positions_in_share(int64_t count) const;
  Tensor positions_in_run(int64_t count) const;

  BatchPartition partition_;
};

}  // namespace fulltilt
