#include "nn/activations.h"

#include <numbers>

namespace fulltilt {
namespace {

Tensor hard_sigmoid(const Tensor& x) { return clip(x + 3, 0, 6) / 6; }

}  // namespace

const NameTable<Activation>& activation_names() {
  using enum Activation;
  static const NameTable<Activation> names{
      {"linear", linear},
      {"relu", relu},
      {"relu6", relu6},
      {"leaky_relu", leaky_relu},
      {"elu", elu},
      {"selu", selu},
      {"gelu", gelu},
      {"silu", silu},
      {"swish", silu},
      {"mish", mish},
      {"sigmoid", sigmoid},
      {"hard_sigmoid", hard_sigmoid},
      {"hard_silu", hard_silu},
      {"hard_swish", hard_silu},
      {"tanh", tanh},
      {"softplus", softplus},
      {"softsign", softsign},
      {"exponential", exponential},
      {"softmax", softmax},
      {"log_softmax", log_softmax},
  };
  return names;
}

Tensor rectify(const Tensor& x, const ReLU& options) {
  Tensor y = options.threshold == 0 ? relu(x) : where(less_equal(x, options.threshold), 0, x);
  if (options.max_value) y = where(greater_equal(y, *options.max_value), *options.max_value, y);
  return options.negative_slope == 0 ? y : y - (options.negative_slope * relu(options.threshold - x));
}

Tensor leaky_relu(const Tensor& x, double negative_slope) { return where(less(x, 0), x * negative_slope, x); }

Tensor elu(const Tensor& x, double alpha) {
  // The exponential must not overflow even where it is unused, or its gradient is 0 times infinity.
  const Tensor is_positive = greater(x, 0);
  return where(is_positive, x, alpha * expm1(where(is_positive, 0, x)));
}

Tensor softplus(const Tensor& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

Tensor masked_softmax(const Tensor& x, const Tensor& mask, int64_t axis) {
  if (!mask.defined()) return softmax(x, axis);
  const Tensor counts = broadcast_to(mask, x.shape());
  return where(counts, softmax(where(counts, x, -1e9), axis), 0);
}

Tensor unit_length(const Tensor& x, const Axes& axes, double epsilon) {
  return x * rsqrt(maximum(sum(square(x), axes, true), epsilon * epsilon));
}

Tensor activate(const Tensor& x, Activation activation) {
  constexpr double selu_alpha = 1.6732632423543772;
  constexpr double selu_scale = 1.0507009873554805;
  switch (activation) {
    case Activation::linear: return x;
    case Activation::relu: return relu(x);
    case Activation::relu6: return where(greater_equal(x, 6), 6, relu(x));
    case Activation::leaky_relu: return leaky_relu(x, 0.2);
    case Activation::elu: return elu(x, 1);
    case Activation::selu: return selu_scale * elu(x, selu_alpha);
    case Activation::gelu: return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
    case Activation::silu: return x * sigmoid(x);
    case Activation::mish: return x * tanh(softplus(x));
    case Activation::sigmoid: return sigmoid(x);
    case Activation::hard_sigmoid: return hard_sigmoid(x);
    case Activation::hard_silu: return x * hard_sigmoid(x);
    case Activation::tanh: return tanh(x);
    case Activation::softplus: return softplus(x);
    case Activation::softsign: return x / (1 + abs(x));
    case Activation::exponential: return exp(x);
    case Activation::softmax: return softmax(x);
    case Activation::log_softmax: return log_softmax(x);
  }
  fault("unknown activation");
}

}  // namespace fulltilt
