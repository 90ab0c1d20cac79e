// Which examples of a batch, and which elements of a sharded variable, each replica takes.
#pragma once

#include "core/integers.h"

namespace fulltilt {

/// The examples per replica. Replicas take consecutive ranges of this size, and positions beyond the batch are padding.
inline int64_t share_size(int64_t batch_size, int64_t replicas) { return ceil_div(batch_size, replicas); }

/// Each replica has a range of the elements, in row-major order. It is whole rows if those divide evenly. Otherwise it
/// is flat, and the last ranges are padded.
inline TensorType shard_type(TensorType whole, int64_t replicas) {
  if (whole.shape.empty() || whole.shape[0] % replicas != 0)
    return {whole.dtype, {share_size(element_count(whole.shape), replicas)}};
  whole.shape[0] /= replicas;
  return whole;
}

struct Replicas {
  int64_t count = 1;
  /// This process runs `local` consecutive replicas, starting with number `first`.
  int64_t first = 0;
  int64_t local = 1;

  bool spans_processes() const { return local < count; }
};

}  // namespace fulltilt
