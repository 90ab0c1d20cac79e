// `predict --features`: each example's embedding, in place of the model's outputs.
#pragma once

#include "fulltilt/recipes.h"

namespace fulltilt::recipes {

PredictResult predict_features(const PredictOptions& options);

}  // namespace fulltilt::recipes
