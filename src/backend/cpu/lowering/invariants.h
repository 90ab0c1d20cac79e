// Finding the values that depend on a program's steady parameters and on nothing else that varies.
#pragma once

#include <memory>
#include <span>

#include "backend/cpu/lowering/fusion.h"

namespace fulltilt::cpu {

/// Invariant values are numbered by how they are computed, across a program's graph and the bodies of its loops. So the
/// branches for texts of several lengths know a weight that each of them rounds to bfloat16 for one value.
class Invariants {
 public:
  using Id = size_t;

  /// Nothing is invariant.
  Invariants() = default;
  /// See `Program::steady`.
  Invariants(const Graph& graph, std::span<const size_t> steady);

  /// Takes the graph's groups in order. Returns whether the group is invariant, which its outputs then are too.
  bool add(const FusionGroup& group, const Graph& graph);
  std::optional<Id> id_of(const Tensor& value) const;
  /// The number of the value that `recipe` describes in full.
  Id id_of(const std::string& recipe);
  /// Those that the body of a Loop node starts with.
  Invariants inside(const Node& loop) const;

 private:
  std::shared_ptr<std::map<std::string, Id>> recipes_ = std::make_shared<std::map<std::string, Id>>();
  TensorMap<Id> ids_;
};

}  // namespace fulltilt::cpu
