// The oracle for tests: plain loops in float64.
#pragma once

#include "backend/backend.h"

namespace fulltilt::reference {

std::unique_ptr<Backend> make_backend();

}  // namespace fulltilt::reference
