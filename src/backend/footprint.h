// The memory that a program needs beside its arguments, and what it holds when it needs the most.
#pragma once

#include "graph/graph.h"

namespace fulltilt {

enum class Role : uint8_t { activation, gradient, input };

/// Stands for a layer in the time and the scratch memory of collectives, which serve many.
inline constexpr const char* exchange_layer = "exchange between replicas";

struct Holding {
  std::string layer;
  Role role;
  /// Without the padding.
  uint64_t bytes;
  uint64_t padding_bytes = 0;
};

struct Footprint {
  /// More than the holdings, where they cannot be packed without gaps.
  uint64_t bytes = 0;
  std::vector<Holding> holdings{};
};

/// Tells the gradients of a step's weights from those of its activations.
class ValueRoles {
 public:
  explicit ValueRoles(const Graph& graph);

  Role role(const Tensor& x) const;
  Holding holding(const Tensor& x) const;

 private:
  /// The values from which a product is computed.
  TensorSet multiplied_;
};

}  // namespace fulltilt
