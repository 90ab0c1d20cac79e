// A model's last layer while it is still random, which `fit` fits to the frozen features before its first step.
#pragma once

#include <functional>
#include <string>

#include "models/linear/linear_fit.h"

namespace fulltilt {

struct NewHead {
  /// The name of the Dense layer.
  std::string layer;
  LinearLoss loss;
  /// The head is fitted whenever it has this kernel. So each fold fits it anew, and a second `fit` does not.
  Array random_kernel;
  /// Gets a sentence for the user after each fit.
  std::function<void(const std::string&)> on_fitted{};
};

}  // namespace fulltilt
