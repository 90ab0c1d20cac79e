// What each built-in model has between its scaled input and its last layer.
#pragma once

#include "core/names.h"
#include "fulltilt/layers.h"

namespace fulltilt {

struct Body {
  Symbol (*wire)(const Symbol&);
  bool takes_images;
};

const NameTable<Body>& builtin_bodies();

/// Applies the layers one after another.
Symbol through(Symbol x, const std::vector<Layer>& layers);

}  // namespace fulltilt
