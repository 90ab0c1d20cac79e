#include "nn/augmentation/per_example.h"

#include <numbers>

#include "graph/primitives.h"

namespace fulltilt {

Tensor per_example(const Tensor& values, const Shape& shape) {
  // XLA would copy the whole random generator into every loop over pixels. On CPUs it fuses through a barrier, but
  // not through a gather. This one moves nothing, and the cpu back end folds it away.
  return broadcast_in(uniform_value(values) ? values : take(values, arange(shape[0])), shape, {0});
}

Tensor between(const Tensor& draw, double lower, double upper) { return (draw * (upper - lower)) + lower; }

Tensor whole_up_to(const Tensor& draw, const Operand& last) {
  const Tensor limit = zeros_like(draw) + last;
  return minimum(floor(draw * (limit + 1)), limit);
}

// Bailey's polar method draws Student's t with 2 alpha degrees of freedom and rejects nothing, and the beta is a
// function of that (Devroye, "Random variate generation in one line of code", 1996). It is arranged not to overflow.
Tensor symmetric_beta(const Tensor& first_draw, const Tensor& second_draw, double alpha) {
  const Tensor exponent = log1p(-first_draw) * std::min(1 / alpha, 1e30);
  const Tensor t = sqrt(-expm1(exponent)) * cos(2 * std::numbers::pi * second_draw);
  return clip(0.5 + (0.5 * t / sqrt(exp(exponent) + square(t))), 0, 1);
}

Tensor covers(const Rectangle& rectangle, const Shape& shape) {
  const auto along = [&](int64_t axis, const Tensor& start, const Tensor& length) {
    const Tensor position = cast(positions(shape, axis), DType::float32);
    return greater_equal(position, per_example(start, shape)) & less(position, per_example(start + length, shape));
  };
  return along(1, rectangle.top, rectangle.height) & along(2, rectangle.left, rectangle.width);
}

}  // namespace fulltilt
