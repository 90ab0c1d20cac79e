// The wiring of a model's layers, in the order that Keras would give it.
#pragma once

#include "nn/layers/layer_call.h"

namespace fulltilt {

/// A key of `CallOptions::masks` whose symbol is not a mask, but a value whose mask the first input takes over.
inline const std::string mask_source_key = "mask_of";

struct SymbolDefinition {
  /// The layer whose call gives the symbol. It is absent for a model's input, which has `example` and perhaps `name`.
  std::optional<Layer> layer{};
  /// The call's inputs, followed by the masks of `options`.
  std::vector<Symbol> inputs{};
  CallOptions options{};
  TensorType example{};
  std::string name{};
  /// Which result of the call this is. A result after the first has only the first for its input.
  size_t result = 0;
};

/// Values are numbered: the inputs first, then one for each entry of `calls`. A call with several results has an entry
/// for each, one after another.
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
    /// The numbers of the call's input values, followed by those of the masks of `options`.
    std::vector<size_t> inputs;
    CallOptions options;
    /// Which result this is. An entry for one after the first computes nothing, and has only the first for its input.
    size_t result = 0;
  };

  std::vector<Input> inputs;
  /// A `.keras` file finds weights and optimizer slots by this order.
  std::vector<NamedLayer> layers;
  std::vector<Call> calls;
  std::vector<size_t> outputs;
  /// What the outputs' losses and metrics are logged under.
  std::vector<std::string> output_names;
};

/// Builds the architecture between `inputs` and `outputs`. The layers that compute `unused` belong to the model too,
/// though no output depends on them.
Architecture connect(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs,
                     const std::vector<Symbol>& unused = {});
/// Puts the layers in the order that they have in `order`, which must have them all.
void reorder_layers(Architecture& architecture, const std::vector<Layer>& order);

bool has_imported_layers(const Architecture& architecture);

/// The model's dtype policy, which is mixed if any layer's is. mixed_bfloat16 wins over mixed_float16.
Policy policy_of(const Architecture& architecture);

}  // namespace fulltilt
