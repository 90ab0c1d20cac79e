// Choosing the examples that a new head is fitted to.
#pragma once

#include "data/selection.h"
#include "models/linear/linear_fit.h"

namespace fulltilt {

struct HeadSample {
  /// The examples, from the longest to the shortest.
  Selection examples;
  /// Their targets, weights and folds. The features are still to come.
  LinearProblem problem;
};

/// All of `data`, or a seeded sample of `most` examples. Such a sample has as many of each class as it can, and weights
/// that restore their shares. Returns nothing if the targets do not suit the head, or if no example has any weight.
std::optional<HeadSample> sample_for_head(const Selection& data, const std::map<int64_t, double>& class_weight,
                                          LinearLoss loss, int64_t outputs, int64_t most, uint64_t seed);

}  // namespace fulltilt
