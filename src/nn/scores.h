// Keras's names for the losses and metrics.
#pragma once

#include "core/names.h"
#include "fulltilt/losses.h"

namespace fulltilt {

/// Each score's full name comes before its short ones.
const NameTable<Score>& loss_names();
const NameTable<Score>& accuracy_names();

/// Whether the targets of this score are class numbers.
bool takes_class_numbers(const Score& score);

}  // namespace fulltilt
