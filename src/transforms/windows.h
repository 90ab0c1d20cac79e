// Sliding windows spelled out as gathers.
#pragma once

#include "graph/graph.h"

namespace fulltilt {

/// The axes of `windows` that run over the cells of one window.
inline const Axes cell_axes{3, 4};

/// [batch, output height, output width, window height, window width, channels], with `fill` for the padding.
Tensor windows(const Tensor& images, const WindowSpec& spec, double fill);

/// The row-major number of each cell within its window, in the shape that `windows` gives.
Tensor cell_numbers(const Shape& shape);

/// The number of the first cell of each window that holds its maximum.
Tensor first_maximum_cells(const Tensor& images, const WindowSpec& spec);

}  // namespace fulltilt
