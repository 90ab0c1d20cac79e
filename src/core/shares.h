// Which examples of a batch each replica takes.
#pragma once

#include "core/integers.h"

namespace fulltilt {

/// Each takes so many, one run after another. Where that goes beyond the batch, the rest is padding.
inline int64_t share_size(int64_t batch_size, int64_t replicas) { return ceil_div(batch_size, replicas); }

struct Replicas {
  int64_t count = 1;
  /// This process runs `local` of them, from this one.
  int64_t first = 0;
  int64_t local = 1;

  bool spans_processes() const { return local < count; }
};

}  // namespace fulltilt
