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

/// The reverse: for each pixel of the input, the few windows that may cover it. They must have no dilation. A `shape`
/// is [batch, height, candidates, width, candidates, channels].
class Coverings {
 public:
  explicit Coverings(const WindowSpec& spec);

  static Axes candidate_axes() { return {2, 4}; }
  /// Whether each candidate is a window, and covers the pixel. The other results mean nothing where it does not.
  Tensor exist(const Shape& shape) const;
  /// Which cell of the window the pixel is.
  Tensor cell_numbers(const Shape& shape) const;
  /// Each candidate's element of a result that has one for each window.
  Tensor windows_of(const Tensor& output) const;
  /// The same, without the batch, from [rows of cells, columns of cells, channels].
  Tensor cells_of(const Tensor& taps) const;

 private:
  /// All are [positions, candidates].
  struct Along {
    Along(const WindowAxis& axis, int64_t input);

    Tensor window;
    Tensor cell;
    Tensor exists;
  };

  Along rows_;
  Along columns_;
  int64_t window_width_;
};

}  // namespace fulltilt
