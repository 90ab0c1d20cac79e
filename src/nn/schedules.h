// Learning-rate schedules, as part of a step's graph.
#pragma once

#include "fulltilt/optimizers.h"

namespace fulltilt {

/// Throws if a setting is out of its range, or is for another kind of decay.
void validate(const Schedule& schedule);

/// Whether it has a use for `decay_steps`.
bool has_length(const Schedule& schedule);
double final_factor(const Schedule& schedule);

/// The same with its lengths decided, for a run that ends after so many updates.
Schedule lasting(Schedule schedule, int64_t updates);

/// A step is given the lengths under this name, so that runs of different lengths share a program.
inline const std::string schedule_length_name = "schedule_length";
inline const TensorType schedule_length_type{DType::int32, {2}};
/// `decay_steps` and `warmup_steps`, which must have been decided.
Array schedule_length(const Schedule& schedule);

/// `iterations` is the number of updates so far.
Tensor schedule_factor(const Schedule& schedule, const Tensor& iterations, const Tensor& lengths);
Tensor schedule_factor(const Schedule& schedule, const Tensor& iterations);

}  // namespace fulltilt
