// The oracle for tests: plain loops in float64.
#pragma once

#include "backend/backend.h"
#include "backend/exchange.h"

namespace fulltilt::reference {

std::unique_ptr<Backend> make_backend(ExchangePtr exchange = std::make_shared<Exchange>());

}  // namespace fulltilt::reference
