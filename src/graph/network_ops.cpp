// The public products, convolutions, poolings and softmax.
#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"

namespace fulltilt {
namespace {

WindowAxis window_axis(int64_t input, WindowAxis axis, Padding padding) {
  const auto [least, most] = std::minmax({axis.size, axis.stride, axis.dilation});
  if (least < 1 || most > std::numeric_limits<int32_t>::max()) {
    fail("a window's size ({}), stride ({}) and dilation ({}) must be from 1 to 2^31 - 1", axis.size, axis.stride,
         axis.dilation);
  }
  if (padding == Padding::same) {
    const int64_t total =
        std::max<int64_t>(0, ((ceil_div(input, axis.stride) - 1) * axis.stride) + axis.span() - input);
    axis.pad_before = total / 2;
    axis.pad_after = total - axis.pad_before;
  }
  return axis;
}

WindowSpec window_over(const Tensor& images, Size2 size, const ConvOptions& options) {
  if (images.rank() != 4) {
    fail("expected images of [batch, height, width, channels], but got {}", to_string(images.type()));
  }
  return {
      images.shape(),
      {window_axis(images.extent(1), {size.height, options.strides.height, options.dilation.height}, options.padding),
       window_axis(images.extent(2), {size.width, options.strides.width, options.dilation.width}, options.padding)},
      options.groups};
}

int64_t cells_inside(const WindowAxis& axis, int64_t output, int64_t input) {
  const int64_t first = axis.input_position(output, 0);
  return std::min(first + axis.size, input) - std::max<int64_t>(first, 0);
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (b.rank() == 2 && a.rank() >= 1) return dot(a, b, {{a.rank() - 1}, {0}});
  if (b.rank() < 2 || a.rank() != b.rank()) {
    fail("matmul({}, {}): the right operand must be a matrix, or a stack of them like the left", to_string(a.type()),
         to_string(b.type()));
  }
  const Axes batch = axis_range(a.rank() - 2);
  return dot(a, b, {{a.rank() - 1}, {b.rank() - 2}, batch, batch});
}

Tensor softmax(const Tensor& x, int64_t axis) { return apply(Op::Softmax, {x}, resolve_axis(axis, x.rank())); }

Tensor log_softmax(const Tensor& x, int64_t axis) { return apply(Op::LogSoftmax, {x}, resolve_axis(axis, x.rank())); }

Tensor conv(const Tensor& images, const Tensor& kernel, const ConvOptions& options) {
  if (kernel.rank() != 4) {
    fail("conv: expected a kernel of [height, width, channels, filters], but got {}", to_string(kernel.type()));
  }
  return apply(Op::Conv, {images, kernel}, window_over(images, {kernel.extent(0), kernel.extent(1)}, options));
}

Tensor max_pool(const Tensor& images, Size2 size, Size2 strides, Padding padding) {
  return apply(Op::MaxPool, {images}, window_over(images, size, {strides, padding}));
}

Tensor average_pool(const Tensor& images, Size2 size, Size2 strides, Padding padding) {
  const WindowSpec spec = window_over(images, size, {strides, padding});
  const Tensor totals = apply(Op::SumPool, {images}, spec);
  if (padding == Padding::valid) return totals / (size.height * size.width);
  std::vector<float> counts;
  for (int64_t row = 0; row < totals.extent(1); ++row) {
    for (int64_t column = 0; column < totals.extent(2); ++column) {
      counts.push_back(static_cast<float>(cells_inside(spec.axes[0], row, images.extent(1)) *
                                          cells_inside(spec.axes[1], column, images.extent(2))));
    }
  }
  return totals / constant(Array({totals.extent(1), totals.extent(2), 1}, counts));
}

}  // namespace fulltilt
