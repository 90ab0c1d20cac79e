// A layer whose code another framework has, as the Python package makes one of a PyTorch module.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fulltilt/layers/weights.h"
#include "fulltilt/step.h"

namespace fulltilt {

#pragma GCC visibility push(default)

class StepBuilder;

struct ImportedWeight {
  /// A statistic is changed by the layer itself. A fixed weight never changes, and may be held in 16 bits.
  enum class Role : uint8_t { trained, statistic, fixed };

  /// What freezing and the rates by depth take for its layer. By default, the imported layer itself.
  std::string layer;
  std::string name;
  TensorType type;
  Role role = Role::trained;
  Initializer initializer = Initializer::zeros;
  /// Whether the part of the code that it belongs to is frozen.
  bool is_frozen = false;
};

struct ImportedCall {
  std::vector<Tensor> inputs;
  /// One for each input. It is undefined if nothing is padding.
  std::vector<Tensor> masks;
  /// In float32, one for each of the layer's weights.
  std::vector<Tensor> weights;
  std::vector<bool> are_frozen;
  Mode mode = Mode::inference;
  bool keeps_statistics = false;
};

/// Each list but the first may be empty, and any of its tensors undefined.
struct ImportedResults {
  std::vector<Tensor> outputs;
  std::vector<Tensor> masks{};
  /// The new value of each weight.
  std::vector<Tensor> updates{};
  /// What is added to the loss.
  std::vector<Tensor> penalties{};
};

/// A `.keras` file holds no code, so Fulltilt cannot save a model with such a layer as one.
struct Imported {
  std::vector<ImportedWeight> weights{};
  size_t results = 1;
  /// The types of the results for inputs of these types. It is called often, and should trace nothing.
  std::function<std::vector<TensorType>(const std::vector<TensorType>&)> result_types{};
  std::function<ImportedResults(StepBuilder&, const ImportedCall&)> build{};
  /// Whether batch normalisation uses its moving statistics in training too.
  bool keeps_statistics = false;
};

#pragma GCC visibility pop

}  // namespace fulltilt
