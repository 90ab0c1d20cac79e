// The names of the fill modes, which the text of an augmentation shares with Keras's layers.
#pragma once

#include "core/names.h"
#include "fulltilt/augment.h"

namespace fulltilt {

const NameTable<FillMode>& fill_mode_names();

}  // namespace fulltilt
