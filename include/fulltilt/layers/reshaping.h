// Layers that reshape one input, or merge several.
#pragma once

#include "fulltilt/array.h"

namespace fulltilt {

#pragma GCC visibility push(default)

struct Flatten {};

struct Reshape {
  /// Without the batch axis. One extent may be -1, for whatever is left.
  Shape target_shape;
};

struct Permute {
  /// The new order of the axes, without the batch axis, so counted from 1.
  Axes dims;
};

struct RepeatVector {
  int64_t n;
};

struct Identity {};

enum class Merging : uint8_t { add, subtract, multiply, average, maximum, minimum };

template <Merging kind>
struct Merge {};
struct Add : Merge<Merging::add> {};
struct Subtract : Merge<Merging::subtract> {};
struct Multiply : Merge<Merging::multiply> {};
struct Average : Merge<Merging::average> {};
struct Maximum : Merge<Merging::maximum> {};
struct Minimum : Merge<Merging::minimum> {};

struct Concatenate {
  int64_t axis = -1;
};

struct Dot {
  /// The axis to contract: one for both inputs, or one for each.
  Axes axes;
  bool normalize = false;
};

#pragma GCC visibility pop

}  // namespace fulltilt
