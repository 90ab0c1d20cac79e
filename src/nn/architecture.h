// The wiring of a model's layers, in the order that Keras would give it.
#pragma once

#include "nn/layer_calls.h"

namespace fulltilt {

struct SymbolDefinition {
  /// Absent for an input, which has the type of one example and perhaps a name.
  std::optional<Layer> layer{};
  std::vector<Symbol> inputs{};
  TensorType example{};
  std::string name{};
};

/// Values are numbered: the inputs first, then the result of each call.
struct Architecture {
  struct Input {
    std::string name;
    TensorType example;
  };
  struct NamedLayer {
    std::string name;
    Layer layer;
  };
  struct Call {
    size_t layer;
    std::vector<size_t> inputs;
  };

  std::vector<Input> inputs;
  /// A `.keras` file finds weights and optimizer slots by this order.
  std::vector<NamedLayer> layers;
  std::vector<Call> calls;
  std::vector<size_t> outputs;
};

Architecture connect(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs);

/// Every value of the model for one batch. Throws if the batch does not suit the inputs.
std::vector<Tensor> trace_values(const Architecture& architecture, const std::vector<Tensor>& inputs, Mode mode,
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
