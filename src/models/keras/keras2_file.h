// Reading the plain HDF5 model file of Keras 2, which Keras 3 also writes for a name that ends in `.h5`.
#pragma once

#include "fulltilt/model.h"

namespace fulltilt::keras {

Model read_keras2_file(const std::filesystem::path& path);

}  // namespace fulltilt::keras
