// How weights start, and what penalises and constrains them.
#pragma once

#include <variant>

#include "fulltilt/array.h"

namespace fulltilt {

#pragma GCC visibility push(default)

enum class Initializer : uint8_t {
  zeros,
  ones,
  glorot_uniform,
  glorot_normal,
  he_uniform,
  he_normal,
  lecun_normal,
  random_uniform,
  orthogonal,
};

/// Adds `l1 * sum(abs(x)) + l2 * sum(square(x))` to the loss.
struct Regularizer {
  double l1 = 0;
  double l2 = 0;
};

/// A constraint on norms takes them along `axis`, or over the whole weight if that is empty.
struct MaxNorm {
  double max_value = 2;
  Axes axis{0};
};

struct MinMaxNorm {
  double min_value = 0;
  double max_value = 1;
  /// The fraction of the way to the range that a norm moves at each update.
  double rate = 1;
  Axes axis{0};
};

struct UnitNorm {
  Axes axis{0};
};

struct NonNeg {};

/// Changes a weight after each update.
using Constraint = std::variant<MaxNorm, MinMaxNorm, UnitNorm, NonNeg>;

#pragma GCC visibility pop

}  // namespace fulltilt
