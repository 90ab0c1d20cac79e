// Handing each replica only its own examples of the batches that are staged for the device.
#pragma once

#include "data/feed.h"

namespace fulltilt {

/// The chunks of `staged` must take their source's rows in order, and full batches must start at its first.
std::unique_ptr<Feed> deal_to_replicas(std::unique_ptr<Feed> staged, const Replicas& replicas);

/// The rows, from and up to, that this process's replicas take of a batch.
std::pair<int64_t, int64_t> own_rows(int64_t batch_size, const Replicas& replicas);

/// What dealing makes of a staged feed's outline.
FeedOutline dealt_outline(FeedOutline outline, const Replicas& replicas);

}  // namespace fulltilt
