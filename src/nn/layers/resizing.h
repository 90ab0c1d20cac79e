// Giving every image of a batch, [batch, height, width, channels], another size.
#pragma once

#include "fulltilt/layers.h"

namespace fulltilt {

/// Of float32 images, as Keras on JAX does it.
Tensor resize(const Tensor& images, const Resizing& options);

}  // namespace fulltilt
