#include "transforms/windows.h"

#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/scalars.h"

namespace fulltilt {
namespace {

/// The position of each cell of each window along one axis of the padded image, as [windows, cells].
Tensor padded_positions(const WindowAxis& axis, int64_t input) {
  const Shape shape{axis.output_extent(input), axis.size};
  return (positions(shape, 0) * axis.stride) + (positions(shape, 1) * axis.dilation);
}

}  // namespace

Tensor windows(const Tensor& images, const WindowSpec& spec, double fill) {
  const auto& [rows, columns] = spec.axes;
  const Tensor padded =
      pad(images, {0, rows.pad_before, columns.pad_before, 0}, {0, rows.pad_after, columns.pad_after, 0}, fill);
  const Tensor by_rows = take(padded, padded_positions(rows, spec.input[1]), 1);
  return transpose(take(by_rows, padded_positions(columns, spec.input[2]), 3), {0, 1, 3, 2, 4, 5});
}

Tensor cell_numbers(const Shape& shape) { return (positions(shape, 3) * shape[4]) + positions(shape, 4); }

Tensor first_maximum_cells(const Tensor& images, const WindowSpec& spec) {
  const Tensor cells = windows(images, spec, lowest_value(DType::float32));
  const Tensor is_largest = equal(cells, broadcast_over(max(cells, cell_axes), cells.shape(), cell_axes));
  const int64_t last = (spec.axes[0].size * spec.axes[1].size) - 1;
  return min(where(is_largest, cell_numbers(cells.shape()), last), cell_axes);
}

Coverings::Along::Along(const WindowAxis& axis, int64_t input) {
  const Shape shape{input, ceil_div(axis.size, axis.stride)};
  const Tensor padded = positions(shape, 0) + axis.pad_before;
  window = (padded / axis.stride) - positions(shape, 1);
  cell = padded - (window * axis.stride);
  exists = less_equal(0, window) & less(window, axis.output_extent(input));
  if (axis.size % axis.stride != 0) exists = exists & less(cell, axis.size);
}

Coverings::Coverings(const WindowSpec& spec)
    : rows_(spec.axes[0], spec.input[1]), columns_(spec.axes[1], spec.input[2]), window_width_(spec.axes[1].size) {}

Tensor Coverings::exist(const Shape& shape) const {
  return broadcast_in(rows_.exists, shape, {1, 2}) & broadcast_in(columns_.exists, shape, {3, 4});
}

Tensor Coverings::cell_numbers(const Shape& shape) const {
  return (broadcast_in(rows_.cell, shape, {1, 2}) * window_width_) + broadcast_in(columns_.cell, shape, {3, 4});
}

Tensor Coverings::windows_of(const Tensor& output) const {
  return take(take(output, rows_.window, 1), columns_.window, 3);
}

Tensor Coverings::cells_of(const Tensor& taps) const { return take(take(taps, rows_.cell, 0), columns_.cell, 2); }

}  // namespace fulltilt
