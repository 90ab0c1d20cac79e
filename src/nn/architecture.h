// The wiring of a model's layers, in the order that Keras would give it.
#pragma once

#include "nn/layers/layer_call.h"

namespace fulltilt {

struct SymbolDefinition {
  /// Absent for an input, which has the type of one example and perhaps a name.
  std::optional<Layer> layer{};
  /// Those of the options' masks come last.
  std::vector<Symbol> inputs{};
  CallOptions options{};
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
    /// Those of the options' masks come last.
    std::vector<size_t> inputs;
    CallOptions options;
  };

  std::vector<Input> inputs;
  /// A `.keras` file finds weights and optimizer slots by this order.
  std::vector<NamedLayer> layers;
  std::vector<Call> calls;
  std::vector<size_t> outputs;
  /// What the outputs' losses and metrics are logged under.
  std::vector<std::string> output_names;
};

/// The layers behind `unused` belong to the model too, though no output depends on them.
Architecture connect(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs,
                     const std::vector<Symbol>& unused = {});
/// Puts the layers in the order that they have in `order`, which must have them all.
void reorder_layers(Architecture& architecture, const std::vector<Layer>& order);

/// A mixed one, if any layer has one.
Policy policy_of(const Architecture& architecture);

}  // namespace fulltilt
