// Layers over sequences, images and volumes: convolutions, pooling, upsampling, padding and cropping.
#pragma once

#include <array>
#include <optional>

#include "fulltilt/layers/activations.h"
#include "fulltilt/layers/weights.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// Depth, height and width, for volumes of [batch, depth, height, width, channels]. One number stands for all three.
struct Size3 {
  Size3(int64_t all) : depth(all), height(all), width(all) {}  // NOLINT(google-explicit-constructor)
  Size3(int64_t planes, int64_t rows, int64_t columns) : depth(planes), height(rows), width(columns) {}

  int64_t depth;
  int64_t height;
  int64_t width;
};

/// The size of a window: one number over sequences, [batch, steps, channels], two over images and three over volumes.
template <int rank>
using Size = std::conditional_t<rank == 1, int64_t, std::conditional_t<rank == 2, Size2, Size3>>;

template <int rank>
struct Conv {
  int64_t filters;
  Size<rank> kernel_size;
  Size<rank> strides = 1;
  Padding padding = Padding::valid;
  Size<rank> dilation_rate = 1;
  int64_t groups = 1;
  Activation activation = Activation::linear;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
};
using Conv1D = Conv<1>;
using Conv2D = Conv<2>;
using Conv3D = Conv<3>;

template <int rank>
struct DepthwiseConv {
  Size<rank> kernel_size;
  Size<rank> strides = 1;
  Padding padding = Padding::valid;
  Size<rank> dilation_rate = 1;
  int64_t depth_multiplier = 1;
  Activation activation = Activation::linear;
  bool use_bias = true;
};
using DepthwiseConv1D = DepthwiseConv<1>;
using DepthwiseConv2D = DepthwiseConv<2>;

template <int rank>
struct SeparableConv {
  int64_t filters;
  Size<rank> kernel_size;
  Size<rank> strides = 1;
  Padding padding = Padding::valid;
  Size<rank> dilation_rate = 1;
  int64_t depth_multiplier = 1;
  Activation activation = Activation::linear;
  bool use_bias = true;
};
using SeparableConv1D = SeparableConv<1>;
using SeparableConv2D = SeparableConv<2>;

template <int rank>
struct ConvTranspose {
  int64_t filters;
  Size<rank> kernel_size;
  Size<rank> strides = 1;
  Padding padding = Padding::valid;
  std::optional<Size<rank>> output_padding{};
  Size<rank> dilation_rate = 1;
  Activation activation = Activation::linear;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
};
using Conv1DTranspose = ConvTranspose<1>;
using Conv2DTranspose = ConvTranspose<2>;
using Conv3DTranspose = ConvTranspose<3>;

enum class Pool : uint8_t { max, average };

template <Pool kind, int rank>
struct Pooling {
  Size<rank> pool_size = 2;
  /// By default the strides are `pool_size`.
  std::optional<Size<rank>> strides{};
  Padding padding = Padding::valid;
};
using MaxPooling1D = Pooling<Pool::max, 1>;
using MaxPooling2D = Pooling<Pool::max, 2>;
using MaxPooling3D = Pooling<Pool::max, 3>;
using AveragePooling1D = Pooling<Pool::average, 1>;
using AveragePooling2D = Pooling<Pool::average, 2>;
using AveragePooling3D = Pooling<Pool::average, 3>;

template <Pool kind, int rank>
struct GlobalPooling {
  bool keepdims = false;
};
using GlobalMaxPooling1D = GlobalPooling<Pool::max, 1>;
using GlobalMaxPooling2D = GlobalPooling<Pool::max, 2>;
using GlobalMaxPooling3D = GlobalPooling<Pool::max, 3>;
using GlobalAveragePooling1D = GlobalPooling<Pool::average, 1>;
using GlobalAveragePooling2D = GlobalPooling<Pool::average, 2>;
using GlobalAveragePooling3D = GlobalPooling<Pool::average, 3>;

/// Only `Resizing` takes `bicubic`.
enum class Interpolation : uint8_t { nearest, bilinear, bicubic };

struct UpSampling1D {
  int64_t size = 2;
};

struct UpSampling2D {
  Size2 size = 2;
  Interpolation interpolation = Interpolation::nearest;
};

struct UpSampling3D {
  Size3 size = 2;
};

/// Cells before and after each axis: {left, right}, {top, bottom, left, right}, or {front, back, top, bottom, left,
/// right}.
template <int rank>
using Margins = std::array<int64_t, size_t{2} * rank>;

template <int rank>
struct ZeroPadding {
  Margins<rank> padding;
};
using ZeroPadding1D = ZeroPadding<1>;
using ZeroPadding2D = ZeroPadding<2>;
using ZeroPadding3D = ZeroPadding<3>;

template <int rank>
struct Cropping {
  Margins<rank> cropping;
};
using Cropping1D = Cropping<1>;
using Cropping2D = Cropping<2>;
using Cropping3D = Cropping<3>;

#pragma GCC visibility pop

}  // namespace fulltilt
