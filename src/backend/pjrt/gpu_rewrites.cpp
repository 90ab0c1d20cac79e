#include "backend/pjrt/gpu_rewrites.h"

#include <ranges>

#include "core/integers.h"
#include "graph/primitives.h"
#include "transforms/rewrite.h"
#include "transforms/transforms.h"

namespace fulltilt::pjrt {
namespace {

/// E[x^2] - E[x]^2 loses every digit where the mean is large. So the values are first shifted by one sample, which lies
/// within a few deviations of the mean. The sample is from the middle, as an image's edge is often unlike the rest.
std::vector<Tensor> normalize_in_one_pass(const Tensor& x, const NormalizeSpec& spec) {
  Shape start(x.rank(), 0);
  Shape one = x.shape();
  for (const int64_t axis : spec.axes) start[axis] = std::exchange(one[axis], 1) / 2;
  const auto wide = [&](const Tensor& statistic) { return broadcast_over(statistic, x.shape(), spec.axes); };
  const Tensor sample = reshape(slice(x, start, one), pick(x.shape(), other_axes(x.rank(), spec.axes)));
  const Tensor shifted = x - wide(sample);
  const Tensor offset = mean(shifted, spec.axes);
  const Tensor variance = maximum(mean(square(shifted), spec.axes) - square(offset), 0);
  const Tensor average = sample + offset;
  return {(x - wide(average)) * wide(rsqrt(variance + spec.epsilon)), average, variance};
}

/// The products of the forward pass that feed no other product.
std::set<const Node*> last_products(const std::vector<const Node*>& nodes) {
  std::set<const Node*> feeding;
  std::set<const Node*> last;
  for (const Node* node : nodes | std::views::reverse) {
    if (node->origin.phase != Phase::forward) continue;
    const bool multiplies = is_product(node->op) || is_attention(node->op);
    if (multiplies && !feeding.contains(node)) last.insert(node);
    if (!multiplies && !feeding.contains(node)) continue;
    for (const Tensor& operand : node->operands) feeding.insert(&operand.node());
  }
  return last;
}

Graph narrow_own_products(const Graph& graph) {
  const std::set<const Node*> last = last_products(graph.nodes());
  return rewrite_own_nodes(graph, [&](const Node& original, const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::Dot || !is_half(node.operands[0].dtype()) || last.contains(&original)) return {};
    DotSpec spec = node.get<DotSpec>();
    spec.is_rounded = true;
    return {cast(dot(node.operands[0], node.operands[1], spec), DType::float32)};
  });
}

/// Whether the node is a dot of two matrices that contracts these axes.
bool is_matrix_product(const Node& node, int64_t lhs_axis, int64_t rhs_axis) {
  if (node.op != Op::Dot || node.operands[0].rank() != 2 || node.operands[1].rank() != 2) return false;
  const auto& spec = node.get<DotSpec>();
  return spec.lhs_batch.empty() && spec.lhs_contracting == Axes{lhs_axis} && spec.rhs_contracting == Axes{rhs_axis};
}

/// XLA gives a longer sum a kernel of its own.
constexpr int64_t most_terms_that_fuse = 31;

/// Sums over the first axis, by adding up several short sums.
Tensor sum_that_fuses(const Tensor& x) {
  const int64_t rows = x.extent(0);
  const int64_t terms = ceil_div(rows, ceil_div(rows, most_terms_that_fuse));
  const auto sum_from = [&](int64_t first) {
    Shape start(x.rank(), 0);
    Shape shape = x.shape();
    start[0] = first;
    shape[0] = std::min(terms, rows - first);
    return sum(slice(x, start, shape), {0});
  };
  Tensor total = sum_from(0);
  for (int64_t first = terms; first < rows; first += terms) total = total + sum_from(first);
  return total;
}

/// Whether XLA could fuse a gather into the user of `x`, as that of the batch into the first layer.
bool comes_from_gather(const Tensor& x) {
  std::set<const Node*> seen;
  for (std::vector pending{&x.node()}; !pending.empty();) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (node.op == Op::Gather) return true;
    if (is_product(node.op) || is_reduction(node.op) || !seen.insert(&node).second) continue;
    for (const Tensor& operand : node.operands) pending.push_back(&operand.node());
  }
  return false;
}

}  // namespace

Graph fuse_small_gradients(const Graph& graph) {
  // Within these limits, a GPU thread has few terms to add, and all the work takes less time than a launch.
  constexpr int64_t most_rows = 64;
  constexpr int64_t most_terms = int64_t{1} << 20;
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    const bool is_of_kernel = is_matrix_product(node, 0, 0);
    const bool is_of_bias = node.op == Op::ReduceSum && node.operands[0].rank() == 2 && node.get<Axes>() == Axes{0};
    if (!is_of_kernel && !is_of_bias) return {};
    const int64_t rows = node.operands[0].extent(0);
    if (rows > most_rows || rows * node.result().size() > most_terms) return {};
    if (is_of_bias) return {sum_that_fuses(node.operands[0])};
    // Otherwise each thread would look up each of its terms by an index, one after the other.
    const Tensor& x = node.operands[0];
    const Tensor inputs = cast(comes_from_gather(x) ? barrier({x})[0] : x, DType::float32);
    const Tensor products = expand_dims(inputs, 2) * expand_dims(cast(node.operands[1], DType::float32), 1);
    return {as_half(sum_that_fuses(products), node.result().dtype())};
  });
}

Graph split_k(const Graph& graph) {
  constexpr int64_t least_k = 512;
  constexpr int64_t most_results = int64_t{1} << 16;
  constexpr int64_t bytes_of_load = 16;
  constexpr int64_t most_parts = 8;
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (!is_matrix_product(node, 1, 0) || node.result().size() > most_results) return {};
    const int64_t k = node.operands[0].extent(1);
    const int64_t alignment = bytes_of_load / static_cast<int64_t>(byte_size(node.operands[0].dtype()));
    if (k < least_k || k % (most_parts * alignment) == 0) return {};
    for (int64_t parts = most_parts / 2; parts < most_parts; ++parts) {
      if (k % (parts * alignment) != 0) continue;
      const Tensor lhs = reshape(node.operands[0], {-1, parts, k / parts});
      const Tensor rhs = reshape(node.operands[1], {parts, k / parts, -1});
      const Tensor products = dot(lhs, rhs, {{2}, {1}, {1}, {0}, node.get<DotSpec>().is_exact});
      return {as_half(sum(products, {0}), node.result().dtype())};
    }
    return {};
  });
}

Graph split_column_sums(const Graph& graph) {
  constexpr int64_t most_rows = 4096;
  constexpr int64_t least_rows_in_part = 128;
  constexpr int64_t least_parts = 4;
  constexpr int64_t columns_of_block = 32;
  constexpr int64_t enough_blocks = 256;
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::ReduceSum) return {};
    const Tensor& x = node.operands[0];
    const int64_t summed = std::ssize(node.get<Axes>());
    const int64_t columns = node.result().size();
    if (summed == 0 || node.get<Axes>() != axis_range(summed) || columns < 2 || x.size() > most_rows * columns)
      return {};
    int64_t parts = std::min({most_terms_that_fuse, x.size() / columns / least_rows_in_part,
                              enough_blocks / ceil_div(columns, columns_of_block)});
    // Only the first axis is split, which moves no data whichever layout XLA gives the others.
    while (parts >= least_parts && x.extent(0) % parts != 0) --parts;
    if (parts < least_parts) return {};
    Shape shape = join({parts}, x.shape());
    shape[1] /= parts;
    // The barrier keeps XLA from joining the two sums again. The second still fuses with its users.
    return {sum(barrier({sum(reshape(x, shape), other_axes(summed + 1, {0}))})[0], {0})};
  });
}

Graph fuse_statistics(const Graph& graph) {
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::Normalize) return {};
    const auto& spec = node.get<NormalizeSpec>();
    // XLA normalises a row in one kernel, which reads it once however many sums it takes.
    if (spec.axes == Axes{node.operands[0].rank() - 1}) return {};
    return normalize_in_one_pass(node.operands[0], spec);
  });
}

Graph narrow_products(const Graph& graph) { return in_loops_too(narrow_own_products)(graph); }

Graph unpool_by_gathers(const Graph& graph) {
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    if (node.op != Op::MaxPoolGrad) return {};
    return {decompose_max_pool_grad(node.operands[0], node.operands[1], node.get<WindowSpec>())};
  });
}

}  // namespace fulltilt::pjrt
