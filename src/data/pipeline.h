// Feeding examples that must be read and decoded, or that are a part of larger arrays.
#pragma once

#include "data/feed.h"

namespace fulltilt {

/// It gives the batches that the same examples would give as arrays. They are staged in blocks, whose shape depends on
/// the source and not on the rows that are selected, so that folds share their programs.
std::unique_ptr<Feed> make_pipeline(const Dataset& data, FeedOptions options);

}  // namespace fulltilt
