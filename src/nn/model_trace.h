// Following a batch through a model's layers: for its values, or only for the shapes and the weights that it needs.
#pragma once

#include "nn/architecture.h"

namespace fulltilt {

/// Every value of the model for one batch. Throws if the batch does not suit the inputs.
std::vector<Masked> trace_values(const Architecture& architecture, const std::vector<Tensor>& inputs, Mode mode,
                                 Environment& environment);

/// What a trace shows without any weights or data.
struct Outline {
  /// By layer.
  std::vector<WeightRequest> weights;
  /// Of each value, with the batch axis.
  std::vector<Shape> shapes;
};

/// For a batch of the given types.
Outline outline(const Architecture& architecture, const std::vector<TensorType>& inputs);
/// For any batch: an extent that depends on it is `any_extent`.
Outline outline(const Architecture& architecture);

/// Such as "[28, 28, 1]", or "[any, any, 3]".
std::string describe_example(const Shape& example);

}  // namespace fulltilt
