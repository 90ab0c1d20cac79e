// Data sets whose examples are pictures.
#pragma once

#include "core/check.h"
#include "data/selection.h"
#include "formats/image.h"

namespace fulltilt {

/// Throws unless the one input is grey or colour images.
inline ImageShape picture_shape(const Dataset& data, std::string_view use) {
  const SelectionPtr selection = selection_of(data);
  const Shape& shape = selection->inputs[0]->example().shape;
  const int64_t channels = shape.size() == 2 ? 1 : shape.size() == 3 ? shape[2] : 0;
  if (selection->inputs.size() != 1 || (channels != 1 && channels != 3))
    fail("{} needs images of 1 or 3 channels, but each example of {} is {}", use, data.name(), to_string(shape));
  return {shape[0], shape[1], channels};
}

}  // namespace fulltilt
