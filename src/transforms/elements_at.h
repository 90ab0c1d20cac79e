// Computing some elements of a value without computing the others.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace fulltilt {

/// The elements of `x` at the row-major positions `flat`, which are int32. It follows element-wise primitives and those
/// that move elements back from `x`. Where it cannot, or `may_recompute` is false, it gathers from `whole_of`.
Tensor elements_at(const Tensor& x, const Tensor& flat, const std::function<bool(const Tensor&)>& may_recompute,
                   const std::function<Tensor(const Tensor&)>& whole_of);

}  // namespace fulltilt
