// The thunk for collectives between replicas.
#pragma once

#include <memory>

#include "backend/cpu/runtime/thunk.h"
#include "backend/exchange.h"
#include "graph/graph.h"

namespace fulltilt::cpu {

/// `node` is a collective.
std::unique_ptr<Thunk> make_collective_thunk(const Node& node, Exchange& exchange);

}  // namespace fulltilt::cpu
