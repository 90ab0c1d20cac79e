// The input of a plan that is made without data.
#pragma once

#include "train/engine.h"

namespace fulltilt {

/// Batches of what the model's inputs and its loss ask for, staged one at a time.
FeedOutline imagined_outline(const Engine& engine, int64_t batch_size, const Shape& open_example);

}  // namespace fulltilt
