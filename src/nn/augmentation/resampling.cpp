#include "nn/augmentation/resampling.h"

#include "core/check.h"
#include "graph/primitives.h"
#include "nn/augmentation/per_example.h"
#include "nn/operations/rearranging.h"

namespace fulltilt {
namespace {

/// With the border that lets every sample lie between pixels that are neighbours in memory. So one position stands
/// for all four, and the fill mode is applied once to each coordinate and not to each corner.
Tensor with_border(Tensor images, const Sampling& sampling) {
  if (sampling.fill_mode == FillMode::constant) return pad(images, {0, 1, 1, 0}, {0, 1, 1, 0}, sampling.fill_value);
  if (sampling.fill_mode != FillMode::wrap) return images;
  for (const int64_t axis : {1, 2}) images = concatenate({images, slice_along(images, axis, 0, 1)}, axis);
  return images;
}

/// From a coordinate that may be anywhere to the one with the same value in the image with its border.
Tensor folded(const Tensor& coordinate, int64_t extent, FillMode fill_mode) {
  const auto side = static_cast<double>(extent);
  switch (fill_mode) {
    case FillMode::reflect: {
      const Tensor from_edge = coordinate + 0.5;
      const Tensor periods = floor((from_edge * (0.5 / side)) + 0.5);
      return clip(abs((periods * (-2 * side)) + from_edge) - 0.5, 0, side - 1);
    }
    case FillMode::nearest: return clip(coordinate, 0, side - 1);
    case FillMode::wrap: return clip((floor(coordinate / side) * -side) + coordinate, 0, side);
    case FillMode::constant: return clip(coordinate + 1, 0, side + 1);
  }
  fault("unknown fill mode");
}

/// Which row of `as_pixels(images)` each whole `y` and `x` is. Those have the shape [batch, height, width].
Tensor pixel_numbers(const Tensor& images, const Tensor& y, const Tensor& x) {
  return (cast(y, DType::int32) * images.extent(2)) + cast(x, DType::int32);
}

Tensor as_pixels(const Tensor& images) { return reshape(images, {images.extent(0), -1, images.extent(3)}); }

Tensor bilinear(const Tensor& images, const Tensor& y, const Tensor& x) {
  const int64_t down = images.extent(1) > 1 ? images.extent(2) : 0;
  const int64_t right = images.extent(2) > 1 ? 1 : 0;
  const Tensor top = minimum(floor(y), std::max<int64_t>(images.extent(1) - 2, 0));
  const Tensor left = minimum(floor(x), std::max<int64_t>(images.extent(2) - 2, 0));
  const Tensor numbers = pixel_numbers(images, top, left);
  const Tensor pixels = as_pixels(images);
  const auto corner = [&](int64_t offset) { return take_within(pixels, numbers + offset); };
  const auto blend = [](const Tensor& a, const Tensor& b, const Tensor& share) { return ((b - a) * share) + a; };
  const Tensor across = expand_dims(x - left, 3);
  return blend(blend(corner(0), corner(right), across), blend(corner(down), corner(down + right), across),
               expand_dims(y - top, 3));
}

}  // namespace

AffineMap identity_map(int64_t batch) {
  const Tensor zero = full({batch}, 0);
  const Tensor one = full({batch}, 1);
  return {one, zero, zero, zero, one, zero};
}

AffineMap rotation_map(const Tensor& radians) {
  const Tensor cosine = cos(radians);
  const Tensor sine = sin(radians);
  return {cosine, -sine, zeros_like(radians), sine, cosine, zeros_like(radians)};
}

AffineMap compose(const AffineMap& first, const AffineMap& second) {
  const auto to_x = [&](const Tensor& x, const Tensor& y) { return (first.xx * x) + (first.xy * y); };
  const auto to_y = [&](const Tensor& x, const Tensor& y) { return (first.yx * x) + (first.yy * y); };
  return {to_x(second.xx, second.yx), to_x(second.xy, second.yy), to_x(second.dx, second.dy) + first.dx,
          to_y(second.xx, second.yx), to_y(second.xy, second.yy), to_y(second.dx, second.dy) + first.dy};
}

Tensor resample(const Tensor& images, const AffineMap& map, const Sampling& sampling) {
  if (sampling.interpolation == Interpolation::bicubic) fail("its interpolation must be nearest or bilinear");
  const bool rounds = sampling.interpolation == Interpolation::nearest;
  const Shape grid(images.shape().begin(), images.shape().end() - 1);
  const auto centre = [&](int64_t axis) { return static_cast<double>(grid[axis] - 1) / 2; };
  const auto term = [&](const Tensor& factor, int64_t axis) {
    return per_example(factor, grid) * (cast(positions(grid, axis), DType::float32) - centre(axis));
  };
  const auto source = [&](int64_t axis, const Tensor& by_x, const Tensor& by_y, const Tensor& offset) {
    const Tensor exact = term(by_x, 2) + (term(by_y, 1) + per_example(offset + centre(axis), grid));
    return folded(rounds ? sign(exact) * floor(abs(exact) + 0.5) : exact, grid[axis], sampling.fill_mode);
  };
  const Tensor y = source(1, map.yx, map.yy, map.dy);
  const Tensor x = source(2, map.xx, map.xy, map.dx);
  const Tensor bordered = with_border(images, sampling);
  return rounds ? take_within(as_pixels(bordered), pixel_numbers(bordered, y, x)) : bilinear(bordered, y, x);
}

Tensor flip_some(const Tensor& images, const Tensor& chosen, const Axes& axes) {
  return where(per_example(chosen, images.shape()), flip(images, axes), images);
}

Tensor cut_windows(const Tensor& images, const Tensor& top, const Tensor& left, Size2 size) {
  const Shape grid{images.extent(0), size.height, size.width};
  const auto from = [&](const Tensor& start, int64_t axis) {
    return per_example(cast(start, DType::int32), grid) + positions(grid, axis);
  };
  return take_within(as_pixels(images), pixel_numbers(images, from(top, 1), from(left, 2)));
}

}  // namespace fulltilt
