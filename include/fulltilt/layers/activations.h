// Activations, as options and as layers.
#pragma once

#include <optional>

#include "fulltilt/ops.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// An option of Dense and the convolutions, and a layer by itself.
enum class Activation : uint8_t {
  linear,
  relu,
  relu6,
  leaky_relu,
  elu,
  selu,
  gelu,
  silu,
  mish,
  sigmoid,
  hard_sigmoid,
  hard_silu,
  tanh,
  softplus,
  softsign,
  exponential,
  softmax,
  log_softmax,
};

Tensor activate(const Tensor& x, Activation activation);

struct ReLU {
  std::optional<double> max_value{};
  double negative_slope = 0;
  double threshold = 0;
};

struct LeakyReLU {
  double negative_slope = 0.3;
};

struct PReLU {
  Axes shared_axes{};
};

struct ELU {
  double alpha = 1;
};

struct Softmax {
  int64_t axis = -1;
};

#pragma GCC visibility pop

}  // namespace fulltilt
