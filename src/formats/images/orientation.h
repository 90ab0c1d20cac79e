// Turning an image upright by its EXIF orientation.
#pragma once

#include "formats/image.h"

namespace fulltilt {

/// Where an upright pixel is stored: swap its coordinates if `transposed`, and then count them from these ends.
struct Orientation {
  bool transposed = false;
  bool from_bottom = false;
  bool from_right = false;

  bool is_upright() const { return !transposed && !from_bottom && !from_right; }
  /// The upright shape of a stored one, and the reverse.
  ImageShape turned(const ImageShape& shape) const {
    return transposed ? ImageShape{shape.width, shape.height, shape.channels} : shape;
  }
};

/// Upright if `exif` is empty or makes no sense, as viewers have it.
Orientation exif_orientation(std::string_view exif);

void turn_upright(std::span<const uint8_t> stored, const ImageShape& stored_shape, Orientation orientation,
                  std::span<uint8_t> upright);

}  // namespace fulltilt
