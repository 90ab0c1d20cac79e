// The tree of a Keras configuration: models that hold inputs, layers, operations and other models.
#pragma once

#include "fulltilt/layers.h"
#include "models/keras/options.h"

namespace fulltilt::keras {

inline constexpr size_t most_layers = 10'000;

/// A layer or a model that several models hold is one part. It points into the configuration.
struct Part {
  struct Member {
    /// With the calls that this model makes of the part.
    const Json* entry;
    std::shared_ptr<const Part> part;
  };

  const Json* entry;
  /// After those of the models round it, such as "backbone/conv1".
  std::string name;
  /// At most one of these three. An operation has none.
  std::optional<Symbol> input{};
  std::optional<Layer> layer{};
  std::vector<Member> members{};
};

bool is_model(const Json& entry);

/// Adds every layer and option that is not supported to `problems`.
std::shared_ptr<const Part> read_parts(const Json& root, Problems& problems);

struct LayerPlace {
  Layer layer;
  /// Its group in a `.keras` file's weights.
  std::string group;
  /// The number of the model's own member that it is, or is in.
  size_t member;
  /// False where a shared layer comes again.
  bool is_first;
};

/// In the order of Keras's `model.weights`.
std::vector<LayerPlace> layer_places(const Part& model);

}  // namespace fulltilt::keras
