// Augmenting a batch of images, as a function over primitives.
#pragma once

#include <functional>

#include "fulltilt/augment.h"
#include "fulltilt/tensor.h"

namespace fulltilt {

/// float32 values in [0, 1). The shape's first axis is the batch's. Each name is asked for once, and gives its own.
using Draw = std::function<Tensor(const std::string& name, const Shape& shape)>;

struct AugmentedImages {
  /// float32, with the shape and the range of values that they came with.
  Tensor images;
  /// Defined under MixUp or CutMix: each example's partner in the batch, as int32, and its own share of the result.
  Tensor partners;
  Tensor own_shares;
};

/// Throws, with the name and its range, for a strength that makes no sense.
void validate(const Augmentation& augmentation);
/// Whether it does more than smooth labels.
bool changes_images(const Augmentation& augmentation);

/// `images` is [batch, height, width] or [batch, height, width, channels], of any element type.
AugmentedImages augment(const Augmentation& augmentation, const Tensor& images, const Draw& draw);

}  // namespace fulltilt
