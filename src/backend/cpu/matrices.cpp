#include "backend/cpu/matrices.h"

#include <algorithm>

#include "core/integers.h"
#include "graph/primitives.h"
#include "transforms/rewrite.h"

namespace fulltilt::cpu {
namespace {

/// One operand of a dot, with its axes sorted by role.
struct Side {
  Side(Tensor operand, Axes batch_axes, Axes contracting_axes)
      : value(std::move(operand)),
        batch(std::move(batch_axes)),
        contracting(std::move(contracting_axes)),
        free(other_axes(value.rank(), join(batch, contracting))) {}

  Axes order(bool depth_first) const {
    return join(batch, depth_first ? join(contracting, free) : join(free, contracting));
  }
  bool is_ordered(bool depth_first) const { return std::ranges::is_sorted(order(depth_first)); }
  int64_t count(const Axes& axes) const { return element_count(pick(value.shape(), axes)); }

  Tensor value;
  Axes batch;
  Axes contracting;
  Axes free;
};

std::pair<Side, Side> sides(const Node& dot) {
  const auto& spec = dot.get<DotSpec>();
  return {Side(dot.operands[0], spec.lhs_batch, spec.lhs_contracting),
          Side(dot.operands[1], spec.rhs_batch, spec.rhs_contracting)};
}

/// The same operand with its batch axes first and each other role in one run; the free ones merged if asked.
Side in_runs(const Side& side, bool prefer_depth_first, bool merge_free) {
  const bool depth_first = side.is_ordered(!prefer_depth_first) && !side.is_ordered(prefer_depth_first)
                               ? !prefer_depth_first
                               : prefer_depth_first;
  const Shape& shape = side.value.shape();
  const Shape free = merge_free ? Shape{side.count(side.free)} : pick(shape, side.free);
  const Shape depth = pick(shape, side.contracting);
  const Tensor value = reshape(transpose(side.value, side.order(depth_first)),
                               join(pick(shape, side.batch), depth_first ? join(depth, free) : join(free, depth)));
  const int64_t batch = std::ssize(side.batch);
  return {value, axis_range(batch), axis_range(std::ssize(depth), batch + (depth_first ? 0 : std::ssize(free)))};
}

}  // namespace

Graph dots_to_matrices(const Graph& graph) {
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::Dot) return {};
    const auto [left, right] = sides(node);
    const Side lhs = in_runs(left, false, false);
    const Side rhs = in_runs(right, true, true);
    const Tensor product = dot(lhs.value, rhs.value, {lhs.contracting, rhs.contracting, lhs.batch, rhs.batch});
    return {reshape(product, node.types[0].shape)};
  });
}

Matrices as_matrices(const Node& dot) {
  const auto [lhs, rhs] = sides(dot);
  Matrices product{lhs.count(lhs.batch), lhs.count(lhs.free), rhs.count(rhs.free), lhs.count(lhs.contracting)};
  product.lhs_transposed = !lhs.is_ordered(false) && product.rows > 1 && product.depth > 1;
  product.rhs_transposed = !rhs.is_ordered(true) && product.columns > 1 && product.depth > 1;
  return product;
}

bool is_generated(const Matrices& product) {
  // Up to here the operands sit in the nearer caches, and a fused epilogue gains more than oneDNN's blocking would.
  constexpr int64_t largest = int64_t{1} << 26;
  // A thin product of any length is bound by memory, so its epilogue matters most.
  constexpr int64_t thin = 32;
  return product.multiply_adds() / product.batch <= largest ||
         std::min({product.rows, product.columns, product.depth}) <= thin;
}

Graph widen_generated_products(const Graph& graph) {
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::Dot || node.operands[0].dtype() != DType::bfloat16 || !is_generated(as_matrices(node)))
      return {};
    return {dot(cast(node.operands[0], DType::float32), cast(node.operands[1], DType::float32), node.get<DotSpec>())};
  });
}

}  // namespace fulltilt::cpu
