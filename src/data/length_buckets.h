// Sequences of many lengths are padded to one of a few, and a batch is made of those that are alike. A step is compiled
// for each length.
#pragma once

#include <span>

#include "core/random.h"

namespace fulltilt {

/// What each is padded to. The few values are those that leave the least padding, and none is above `limit`.
std::vector<int32_t> padded_lengths(std::span<const int32_t> lengths, int64_t limit);

/// Rearranges a shuffled order into batches of one length each, in a random order. Any short batch stays last.
void group_by_length(std::span<int32_t> order, std::span<const int32_t> lengths, int64_t batch_size, Random& random);

}  // namespace fulltilt
