#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/scalars.h"
#include "transforms/rewrite.h"
#include "transforms/transforms.h"
#include "transforms/windows.h"

namespace fulltilt {
namespace {

/// The windows that may cover each position along one axis. All are [positions, candidates].
struct Covering {
  Tensor window;
  Tensor cell;
  Tensor exists;
};

Covering covering(const WindowAxis& axis, int64_t input) {
  const Shape shape{input, ceil_div(axis.size, axis.stride)};
  const Tensor padded = positions(shape, 0) + axis.pad_before;
  const Tensor window = (padded / axis.stride) - positions(shape, 1);
  const Tensor cell = padded - (window * axis.stride);
  return {window, cell, less_equal(0, window) & less(window, axis.output_extent(input)) & less(cell, axis.size)};
}

/// Hands each window's gradient to all of its cells, or only to the one in `chosen_cells` if that is given.
Tensor unpool(const Tensor& gradient, const WindowSpec& spec, const Tensor& chosen_cells) {
  const Covering rows = covering(spec.axes[0], spec.input[1]);
  const Covering columns = covering(spec.axes[1], spec.input[2]);
  // [batch, height, candidates, width, candidates, channels]
  const auto spread = [&](const Tensor& pooled) { return take(take(pooled, rows.window, 1), columns.window, 3); };
  const Tensor candidates = spread(gradient);
  const auto by_row = [&](const Tensor& x) { return broadcast_in(x, candidates.shape(), {1, 2}); };
  const auto by_column = [&](const Tensor& x) { return broadcast_in(x, candidates.shape(), {3, 4}); };

  Tensor receives = by_row(rows.exists) & by_column(columns.exists);
  if (chosen_cells.defined()) {
    const Tensor cell = (by_row(rows.cell) * spec.axes[1].size) + by_column(columns.cell);
    receives = receives & equal(cast(spread(chosen_cells), DType::int32), cell);
  }
  return sum(where(receives, candidates, 0), {2, 4});
}

Tensor expand_max_pool_grad(const Tensor& images, const Tensor& gradient, const WindowSpec& spec) {
  // These numbers are kept from the forward pass to the backward one, so they are stored as narrowly as possible.
  const bool fits_byte = spec.axes[0].size * spec.axes[1].size <= 256;
  return unpool(gradient, spec, cast(first_maximum_cells(images, spec), fits_byte ? DType::uint8 : DType::int32));
}

}  // namespace

Graph expand_pooling(const Graph& graph) {
  return rewrite(graph, [](const Node& node) -> std::vector<Tensor> {
    const auto* spec = std::get_if<WindowSpec>(&node.attributes);
    if (spec == nullptr) return {};
    const Tensor& x = node.operands[0];
    switch (node.op) {
      case Op::MaxPool: return {max(windows(x, *spec, lowest_value(DType::float32)), cell_axes)};
      case Op::SumPool: return {sum(windows(x, *spec, 0), cell_axes)};
      case Op::MaxPoolGrad: return {expand_max_pool_grad(x, node.operands[1], *spec)};
      case Op::SumPoolGrad: return {unpool(x, *spec, {})};
      default: return {};
    }
  });
}

}  // namespace fulltilt
