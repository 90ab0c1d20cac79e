// Losses and metrics, to and from their entries in a Keras configuration.
#pragma once

#include "fulltilt/keras.h"
#include "models/keras/options.h"

namespace fulltilt::keras {

// Each reads a name, one of Keras's functions, or an object.
LossTerm read_loss(const Json& entry, const KerasCode& code, Problems& problems);
Metric read_metric(const Json& entry, const KerasCode& code, Problems& problems);

// Null for a function of the user's.
Json write_loss(const LossTerm& loss);
Json write_metric(const Metric& metric);

/// Its name, and those of its options that are set.
std::string describe_score(const Score& score);

}  // namespace fulltilt::keras
