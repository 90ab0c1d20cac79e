// Stretching pixels with an antialiased bilinear filter, in integers, so that every processor gives the same bytes.
#pragma once

#include "formats/image.h"

namespace fulltilt {

/// How much of the source, from its top left corner, is stretched. It may stop short of the edge by part of a pixel.
struct Extent {
  double height;
  double width;
};

void stretch(std::span<const uint8_t> from, const ImageShape& from_shape, Extent extent, std::span<uint8_t> to,
             const ImageShape& to_shape);

}  // namespace fulltilt
