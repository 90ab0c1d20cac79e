// Resizing an image and cropping or padding it, rounding as Pillow and torchvision do, which timm's models were trained
// with.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "formats/images/image_file.h"

namespace fulltilt {
namespace {

constexpr int tap_bits = 22;

/// The filter's kernel: Keys's cubic with a = -1/2, or a triangle for bilinear.
double height_at(double distance, bool is_bicubic) {
  const double x = std::abs(distance);
  if (!is_bicubic) return std::max(1 - x, 0.0);
  if (x < 1) return (((1.5 * x) - 2.5) * x * x) + 1;
  return x < 2 ? -0.5 * (((((x - 5) * x) + 8) * x) - 4) : 0;
}

struct Taps {
  int64_t first;
  std::vector<int32_t> weights;
};

/// The filter taps of the `kept` positions in the middle of an axis that is resized from `from` to `scaled`.
std::vector<Taps> taps_for(int64_t from, int64_t scaled, int64_t kept, bool is_bicubic) {
  const double scale = static_cast<double>(from) / static_cast<double>(scaled);
  const double spread = std::max(scale, 1.0);
  const double radius = (is_bicubic ? 2 : 1) * spread;
  const double margin = std::nearbyint(static_cast<double>(scaled - kept) / 2);
  std::vector<Taps> all;
  for (int64_t i = 0; i < kept; ++i) {
    const double centre = (margin + static_cast<double>(i) + 0.5) * scale;
    const int64_t first = std::max<int64_t>(std::llround(centre - radius), 0);
    std::vector<double> heights;
    for (int64_t x = first; x < std::min<int64_t>(std::llround(centre + radius), from); ++x)
      heights.push_back(height_at((static_cast<double>(x) + 0.5 - centre) / spread, is_bicubic));
    const double total = std::accumulate(heights.begin(), heights.end(), 0.0);
    all.push_back({first, {}});
    for (const double height : heights)
      all.back().weights.push_back(static_cast<int32_t>(std::lround(std::ldexp(height / total, tap_bits))));
  }
  return all;
}

uint8_t blend(const uint8_t* line, int64_t stride, const Taps& taps) {
  int32_t sum = 1 << (tap_bits - 1);
  for (int64_t i = 0; i < std::ssize(taps.weights); ++i) sum += taps.weights[i] * line[(taps.first + i) * stride];
  return static_cast<uint8_t>(std::clamp(sum >> tap_bits, 0, 255));
}

/// The height and the width that an image is resized to, before it is cropped or padded.
std::pair<int64_t, int64_t> scaled_size(const ImageShape& own, const ImageShape& wanted, const Framing& framing) {
  const auto uncropped = [&](int64_t side) {
    return static_cast<int64_t>(static_cast<double>(side) / framing.kept_share);
  };
  const int64_t height = uncropped(wanted.height);
  const int64_t width = uncropped(wanted.width);
  if (framing.mode == ResizeMode::stretch) return {height, width};
  if (framing.mode == ResizeMode::crop)
    return {std::max(height, width * own.height / own.width), std::max(width, height * own.width / own.height)};
  const double ratio = std::max(static_cast<double>(own.height) / static_cast<double>(height),
                                static_cast<double>(own.width) / static_cast<double>(width));
  const auto fitted = [&](int64_t side) {
    return std::max<int64_t>(std::llrint(static_cast<double>(side) / ratio), 1);
  };
  return {fitted(own.height), fitted(own.width)};
}

}  // namespace

void decode_image(std::string_view file, const ImageShape& wanted, const Framing& framing, std::span<uint8_t> pixels) {
  require_pixels(pixels, wanted);
  ImageShape own = image_shape(file);
  const int64_t channels = own.channels = wanted.channels;
  std::vector<uint8_t> whole(bytes_of(own));
  decode_image(file, own, whole);

  const auto [height, width] = scaled_size(own, wanted, framing);
  const ImageShape shown{std::min(height, wanted.height), std::min(width, wanted.width), channels};
  const std::vector<Taps> across = taps_for(own.width, width, shown.width, framing.is_bicubic);
  const std::vector<Taps> down = taps_for(own.height, height, shown.height, framing.is_bicubic);

  const int64_t row_bytes = shown.width * channels;
  std::vector<uint8_t> narrowed(own.height * row_bytes);
  for (int64_t y = down.front().first; y < down.back().first + std::ssize(down.back().weights); ++y) {
    for (int64_t x = 0; x < shown.width; ++x) {
      for (int64_t channel = 0; channel < channels; ++channel)
        narrowed[(y * row_bytes) + (x * channels) + channel] =
            blend(&whole[(y * own.width * channels) + channel], channels, across[x]);
    }
  }
  for (size_t i = 0; shown != wanted && i < pixels.size(); ++i) pixels[i] = framing.fill.at(channels == 1 ? 1 : i % 3);
  const int64_t top = (wanted.height - shown.height) / 2;
  const int64_t left = (wanted.width - shown.width) / 2;
  for (int64_t y = 0; y < shown.height; ++y) {
    const std::span<uint8_t> row = pixels.subspan((((top + y) * wanted.width) + left) * channels);
    for (int64_t x = 0; x < row_bytes; ++x) row[x] = blend(&narrowed[x], row_bytes, down[y]);
  }
}

}  // namespace fulltilt
