#include "transforms/elements_at.h"

#include "core/integers.h"
#include "graph/primitives.h"
#include "transforms/rewrite.h"

namespace fulltilt {
namespace {

/// For each axis of a value, the positions along it. They all have the shape of the result.
using Coordinates = std::vector<Tensor>;

class ElementFinder {
 public:
  ElementFinder(const Shape& shape, std::function<bool(const Tensor&)> may_recompute,
                std::function<Tensor(const Tensor&)> whole_of)
      : zero_(full(shape, 0, DType::int32)), may_recompute_(std::move(may_recompute)), whole_(std::move(whole_of)) {}

  Tensor at_flat(const Tensor& x, const Tensor& flat) {
    Coordinates coordinates;
    const Shape strides = row_major_strides(x.shape());
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      const Tensor passed = flat / strides[axis];
      coordinates.push_back(passed - (passed / x.extent(axis) * x.extent(axis)));
    }
    return at(x, coordinates);
  }

 private:
  Tensor at(const Tensor& x, Coordinates coordinates) {
    std::vector<uint64_t> key;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (x.extent(axis) == 1) coordinates[axis] = zero_;
      key.push_back(coordinates[axis].node().id);
    }
    if (const auto known = found_[x].find(key); known != found_[x].end()) return known->second;
    const OriginScope scope(x.node().origin);
    Tensor elements = x.rank() > 0 && may_recompute_(x) ? recomputed(x.node(), coordinates) : Tensor{};
    if (!elements.defined()) {
      elements = x.rank() == 0 ? broadcast_to(whole_(x), zero_.shape())
                               : take(reshape(whole_(x), {-1}), flattened(coordinates, x.shape()));
    }
    return found_[x][key] = elements;
  }

  Tensor recomputed(const Node& node, Coordinates coordinates) {
    if (is_elementwise(node.op))
      return apply(node.op, map_operands(node, [&](const Tensor& x) { return at(x, coordinates); }), node.attributes);
    switch (node.op) {
      case Op::Iota: return coordinates[0];
      case Op::Reshape: return at_flat(node.operands[0], flattened(coordinates, node.types[0].shape));
      case Op::Concatenate: return of_concatenation(node, coordinates);
      case Op::Broadcast: {
        Coordinates kept;
        for (const int64_t axis : node.get<BroadcastSpec>().axes) kept.push_back(coordinates[axis]);
        return at(node.operands[0], kept);
      }
      case Op::Slice:
        for (size_t axis = 0; axis < coordinates.size(); ++axis) {
          if (const int64_t start = node.get<SliceSpec>().start[axis]; start != 0)
            coordinates[axis] = coordinates[axis] + start;
        }
        return at(node.operands[0], coordinates);
      default: return {};
    }
  }

  Tensor of_concatenation(const Node& node, Coordinates coordinates) {
    const auto axis = node.get<int64_t>();
    const Tensor position = coordinates[axis];
    Tensor chosen;
    int64_t start = 0;
    for (const Tensor& part : node.operands) {
      coordinates[axis] = minimum(maximum(position - start, 0), part.extent(axis) - 1);
      const Tensor own = at(part, coordinates);
      chosen = start == 0 ? own : where(less(position, start), chosen, own);
      start += part.extent(axis);
    }
    return chosen;
  }

  Tensor flattened(const Coordinates& coordinates, const Shape& shape) const {
    Tensor flat = zero_;
    for (size_t axis = 0; axis < shape.size(); ++axis) flat = (flat * shape[axis]) + coordinates[axis];
    return flat;
  }

  Tensor zero_;
  std::function<bool(const Tensor&)> may_recompute_;
  std::function<Tensor(const Tensor&)> whole_;
  /// For each value, by the ids of the coordinates.
  TensorMap<std::map<std::vector<uint64_t>, Tensor>> found_;
};

}  // namespace

Tensor elements_at(const Tensor& x, const Tensor& flat, const std::function<bool(const Tensor&)>& may_recompute,
                   const std::function<Tensor(const Tensor&)>& whole_of) {
  return ElementFinder(flat.shape(), may_recompute, whole_of).at_flat(x, flat);
}

}  // namespace fulltilt
