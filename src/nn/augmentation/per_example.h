// Numbers and rectangles of which each example has its own. Each is a float32 tensor of the shape [batch].
#pragma once

#include "fulltilt/ops.h"

namespace fulltilt {

/// Each example's value, at every position of `shape`.
Tensor per_example(const Tensor& values, const Shape& shape);

// These take draws from [0, 1).
Tensor between(const Tensor& draw, double lower, double upper);
/// A whole number from 0 to `last`, each as likely as the next.
Tensor whole_up_to(const Tensor& draw, const Operand& last);
/// From the distribution Beta(alpha, alpha), exactly.
Tensor symmetric_beta(const Tensor& first_draw, const Tensor& second_draw, double alpha);

/// In pixels.
struct Rectangle {
  Tensor top;
  Tensor left;
  Tensor height;
  Tensor width;
};

/// Whether each value of a batch of images, [batch, height, width, channels], is in its example's rectangle.
Tensor covers(const Rectangle& rectangle, const Shape& shape);

}  // namespace fulltilt
