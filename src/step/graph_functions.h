// The nodes that a step from another framework may ask for by name, with their options as JSON.
#pragma once

#include "formats/json.h"
#include "step/step_tracer.h"

namespace fulltilt {

/// A result may be undefined; see `vjp`.
std::vector<Tensor> call_graph_function(StepTracer& step, std::string_view name, const Json& options,
                                        const std::vector<Tensor>& operands);

/// Returns the normalised value, the mean and the variance.
std::vector<Tensor> standardize(const Json& options, const Tensor& x);

}  // namespace fulltilt
