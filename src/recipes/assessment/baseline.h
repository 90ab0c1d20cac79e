// A model's scores beside those of a constant, and whether it has learned anything.
#pragma once

#include "profile/assessment.h"
#include "recipes/assessment/outcomes.h"

namespace fulltilt::recipes {

/// How the run scored itself.
struct RunScoring {
  /// The names of its metrics, with the one that it monitors first.
  std::vector<std::string> metrics;
  /// Their values on the held-out examples, if they are known for the weights that the model ended with.
  Logs logs{};
  /// A run that weights its classes gives up accuracy on purpose.
  bool weights_classes = false;
};

/// The run's metrics that have a constant to compare with, and then the usual ones of its task.
std::vector<ComparedScore> compared_scores(const Outcomes& outcomes, const RunScoring& run);

/// "no-better-than-constant", if the model beats the constant by none of the run's scores, or only as chance might.
std::optional<Advice> advise_on_baseline(const Outcomes& outcomes, const RunScoring& run, const Assessment& assessment);

}  // namespace fulltilt::recipes
