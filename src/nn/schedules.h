// Learning-rate schedules, as part of a step's graph.
#pragma once

#include "fulltilt/optimizers.h"

namespace fulltilt {

/// Throws if a setting is out of its range, or is for another kind of decay.
void validate(const Schedule& schedule);

/// Whether it has a use for `decay_steps`.
bool has_length(const Schedule& schedule);
double final_factor(const Schedule& schedule);
/// `iterations` is the number of updates so far. `decay_steps` must have been decided.
Tensor schedule_factor(const Schedule& schedule, const Tensor& iterations);

}  // namespace fulltilt
