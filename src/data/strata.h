// Dividing examples so that every part gets its share of each kind.
#pragma once

#include "core/random.h"
#include "fulltilt/array.h"

namespace fulltilt {

/// A number for each example, from 0: its class, its rarest label, or its quantity's decile.
std::vector<int32_t> strata_of(const std::vector<Array>& targets, int64_t count);

/// Each example's part. Examples with the same group stay together, and `shares` are the parts' wanted sizes.
std::vector<int32_t> deal_groups(const std::vector<int32_t>& strata, const std::vector<uint64_t>& groups,
                                 const std::vector<double>& shares, Random& random);

}  // namespace fulltilt
