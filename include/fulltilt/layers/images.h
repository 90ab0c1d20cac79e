// Layers that prepare images, or change them at random.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "fulltilt/augment.h"
#include "fulltilt/layers/spatial.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// x * scale + offset. Each of the two is one number, or a number for each position of the last axis.
struct Rescaling {
  std::vector<double> scale;
  std::vector<double> offset{0};
};

struct Resizing {
  int64_t height;
  int64_t width;
  Interpolation interpolation = Interpolation::bilinear;
  bool crop_to_aspect_ratio = false;
  bool pad_to_aspect_ratio = false;
  /// The value that `pad_to_aspect_ratio` pads with.
  double fill_value = 0;
  bool antialias = false;
};

/// An image that is too small is cut to this aspect ratio and enlarged.
struct CenterCrop {
  int64_t height;
  int64_t width;
};

/// The range that a random layer draws from. One number x means [-x, x], or [0, x] if the layer takes nothing negative.
struct Factor {
  Factor(double limit) : first(limit) {}  // NOLINT(google-explicit-constructor)
  Factor(double lower, double upper) : first(lower), second(upper) {}

  double first;
  std::optional<double> second;
};

/// The values of black and of white.
using ValueRange = std::array<double, 2>;

enum class FlipMode : uint8_t { horizontal, vertical, horizontal_and_vertical };

/// The random layers draw for each example, in training alone. Their `seed` is mixed with the trainer's.
struct RandomFlip {
  FlipMode mode = FlipMode::horizontal_and_vertical;
  std::optional<int64_t> seed{};
};

struct RandomRotation {
  /// The angle, as a fraction of 360 degrees.
  Factor factor;
  FillMode fill_mode = FillMode::reflect;
  Interpolation interpolation = Interpolation::bilinear;
  double fill_value = 0;
  std::optional<int64_t> seed{};
};

struct RandomZoom {
  /// A factor above 0 zooms out.
  Factor height_factor;
  /// By default, the aspect ratio is kept.
  std::optional<Factor> width_factor{};
  FillMode fill_mode = FillMode::reflect;
  Interpolation interpolation = Interpolation::bilinear;
  double fill_value = 0;
  std::optional<int64_t> seed{};
};

struct RandomTranslation {
  Factor height_factor;
  Factor width_factor;
  FillMode fill_mode = FillMode::reflect;
  Interpolation interpolation = Interpolation::bilinear;
  double fill_value = 0;
  std::optional<int64_t> seed{};
};

struct RandomShear {
  Factor x_factor = 0;
  Factor y_factor = 0;
  FillMode fill_mode = FillMode::reflect;
  Interpolation interpolation = Interpolation::bilinear;
  double fill_value = 0;
  std::optional<int64_t> seed{};
};

struct RandomCrop {
  int64_t height;
  int64_t width;
  std::optional<int64_t> seed{};
};

struct RandomBrightness {
  /// The fraction of the value range that is added.
  Factor factor;
  ValueRange value_range{0, 255};
  std::optional<int64_t> seed{};
};

struct RandomContrast {
  /// The contrast is multiplied by a number from 1 - lower to 1 + upper.
  Factor factor;
  ValueRange value_range{0, 255};
  std::optional<int64_t> seed{};
};

struct RandomSaturation {
  /// 0 makes grey, and 0.5 changes nothing.
  Factor factor;
  ValueRange value_range{0, 255};
  std::optional<int64_t> seed{};
};

struct RandomHue {
  /// The shift of the hue in either direction, as a fraction of 180 degrees.
  Factor factor;
  ValueRange value_range{0, 255};
  std::optional<int64_t> seed{};
};

struct RandomGrayscale {
  /// The probability that an image is made grey.
  double factor = 0.5;
  std::optional<int64_t> seed{};
};

struct RandomInvert {
  /// The range that the probability of inverting an image is drawn from.
  Factor factor = 1;
  ValueRange value_range{0, 255};
  std::optional<int64_t> seed{};
};

struct RandomErasing {
  /// The range that the probability of erasing a rectangle is drawn from.
  Factor factor = 1;
  /// The rectangle's fraction of the image's area.
  Factor scale{0.02, 0.33};
  /// What the rectangle is filled with: one number, or one for each channel. By default, noise.
  std::vector<double> fill_value{};
  ValueRange value_range{0, 255};
  std::optional<int64_t> seed{};
};

#pragma GCC visibility pop

}  // namespace fulltilt
