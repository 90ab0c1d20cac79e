// Several replicas in one process, for the back ends that run on the host.
#pragma once

#include <functional>

#include "backend/backend.h"
#include "backend/exchange.h"

namespace fulltilt {

/// Each replica has a back end from `make_replica`, and a thread. They take turns, so that `at_once` run at a time.
std::unique_ptr<Backend> make_local_replicas(int64_t count, int64_t at_once,
                                             const std::function<std::unique_ptr<Backend>(ExchangePtr)>& make_replica);

}  // namespace fulltilt
