// The tree of a Keras configuration: models that hold inputs, layers, operations and other models.
#pragma once

#include "fulltilt/layers.h"
#include "models/keras/options.h"

namespace fulltilt::keras {

inline constexpr size_t most_layers = 10'000;

/// A node of the tree, which points into the configuration. A layer or a model that several models share is one part.
struct Part {
  struct Member {
    /// The part's entry in this model's configuration, which lists the calls that this model makes of it.
    const Json* entry;
    std::shared_ptr<const Part> part;
  };

  const Json* entry;
  /// The full name, which starts with the names of the enclosing models, such as "backbone/conv1".
  std::string name;
  /// A part is an input, a layer, or a model with members. An operation has none of the three.
  std::optional<Symbol> input{};
  std::optional<Layer> layer{};
  std::vector<Member> members{};
  /// Set for a TimeDistributed, which is a model of one member with its own name; see `read_wrapper_output`.
  std::optional<Layer> wrapper_output{};
};

bool is_model(const Json& entry);

/// Adds every layer and option that is not supported to `problems`.
std::shared_ptr<const Part> read_parts(const Json& root, Problems& problems,
                                       const std::vector<Imported>& imported = {});

struct LayerPlace {
  Layer layer;
  /// The layer's HDF5 group in a `.keras` file's weights.
  std::string group;
  /// The index of the outermost model's member that is this layer, or that contains it.
  size_t member;
  /// False for the second and later occurrences of a shared layer.
  bool is_first;
};

/// Every occurrence of a layer in the model, in the order of Keras's `model.weights`.
std::vector<LayerPlace> layer_places(const Part& model);

}  // namespace fulltilt::keras
