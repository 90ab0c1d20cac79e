// Asking an exported model for a step, and making that a part of the step that is being traced.
#pragma once

#include "step/log_sums.h"
#include "step/step_tracer.h"
#include "step/trainer_config.h"

namespace fulltilt {

/// Returns the predictions, or else the row of logs, whose layout is appended to `logs`. See `TraceStep` for
/// `example_offsets`.
std::vector<Tensor> import_step(const TrainerConfig& trainer, Task task, StepTracer& step, const Batch& batch,
                                const Tensor& example_offsets, std::vector<LogColumn>& logs);

/// For a `built_model`. Returns the outputs of a prediction; any other step's logs are in `step`.
std::vector<Tensor> build_step(const TrainerConfig& trainer, Task task, StepTracer& step, const Batch& batch);

}  // namespace fulltilt
