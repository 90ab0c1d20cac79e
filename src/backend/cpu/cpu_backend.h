// The default back end: a small compiler for the host's processor.
#pragma once

#include "backend/backend.h"
#include "backend/exchange.h"

namespace fulltilt::cpu {

struct Target;

/// The cores that this process may use, by its affinity, OMP_NUM_THREADS and its container's quota.
int available_cores();

/// With `threads` at 0, uses every available core.
std::unique_ptr<Backend> make_backend(int threads, ExchangePtr exchange = std::make_shared<Exchange>());
/// For a target that this processor can run.
std::unique_ptr<Backend> make_backend(const Target& target, int threads,
                                      ExchangePtr exchange = std::make_shared<Exchange>());

}  // namespace fulltilt::cpu
