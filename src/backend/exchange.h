// How a replica that runs on the host reaches the others.
#pragma once

#include <memory>
#include <span>

#include "core/shares.h"
#include "fulltilt/array.h"
#include "graph/op.h"

namespace fulltilt {

/// Every replica must make the same calls, and each gets the same bits. This one is that of a replica on its own.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual Replicas replicas() const { return {}; }
  /// In place.
  virtual void reduce(std::span<std::byte> /*values*/, DType /*dtype*/, Op /*reduction*/) {}
  /// `all` gets each replica's `own`, in their order.
  virtual void gather(std::span<const std::byte> own, std::span<std::byte> all) { std::ranges::copy(own, all.begin()); }
};
using ExchangePtr = std::shared_ptr<Exchange>;

}  // namespace fulltilt
