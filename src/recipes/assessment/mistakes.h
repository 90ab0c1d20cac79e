// Where a model goes wrong: by class, by quantity, and in its worst examples.
#pragma once

#include "profile/assessment.h"
#include "recipes/assessment/outcomes.h"

namespace fulltilt::recipes {

/// The row that a model or a constant answers for an example of some `Outcomes`.
using Answers = std::function<Row(int64_t example)>;

inline Answers answers_of_model(const Outcomes& outcomes) {
  return [&outcomes](int64_t example) { return outcomes.prediction(example); };
}

/// A tally for each class or label.
std::vector<ClassTally> class_tallies(const Outcomes& outcomes, const Answers& answers);

/// Fills in the classes and their confusion, or the quantities; and the worst examples.
void add_mistakes(const Outcomes& outcomes, Assessment& assessment);

}  // namespace fulltilt::recipes
