// Bucketing sequences by length. Each is padded to one of a few lengths, a batch is drawn from one bucket, and a step
// is compiled for each length.
#pragma once

#include <span>

#include "core/random.h"

namespace fulltilt {

/// The length to which each sequence is padded. The buckets are chosen for the least padding, and none exceeds `limit`.
std::vector<int32_t> padded_lengths(std::span<const int32_t> lengths, int64_t limit);

/// Shorter lengths within those buckets, for a back end that compiles quickly. A bucket is split wherever that saves
/// enough tokens in a pass to repay one more compiled step, so every padded length stays in use.
std::vector<int32_t> trimmed_lengths(std::span<const int32_t> lengths, std::vector<int32_t> padded);

/// Rearranges a shuffled order into batches of one length each, in a random order. Any short batch stays last.
void group_by_length(std::span<int32_t> order, std::span<const int32_t> lengths, int64_t batch_size, Random& random);

}  // namespace fulltilt
