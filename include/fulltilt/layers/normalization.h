// Normalisation layers.
#pragma once

#include <vector>

#include "fulltilt/array.h"

namespace fulltilt {

#pragma GCC visibility push(default)

struct BatchNormalization {
  int64_t axis = -1;
  double momentum = 0.99;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
};

struct LayerNormalization {
  Axes axis{-1};
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
};

/// With -1 groups, each channel is its own group.
struct GroupNormalization {
  int64_t groups = 32;
  /// Only the last axis is supported.
  int64_t axis = -1;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
};

struct UnitNormalization {
  Axes axis{-1};
};

/// Standardises by statistics that training does not change: `mean` and `variance`, or else the layer's weights.
struct Normalization {
  Axes axis{-1};
  std::vector<double> mean{};
  std::vector<double> variance{};
  bool invert = false;
};

#pragma GCC visibility pop

}  // namespace fulltilt
