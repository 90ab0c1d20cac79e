// Decoding, resizing and encoding images. Pixels are bytes, row by row, with the channels last.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "fulltilt/data_files.h"

namespace fulltilt {

inline constexpr int64_t longest_image_side = 65'535;
/// The limit on an image's area: 268 megapixels.
inline constexpr int64_t most_image_pixels = int64_t{1} << 28;

struct ImageShape {
  int64_t height = 0;
  int64_t width = 0;
  int64_t channels = 0;

  friend bool operator==(const ImageShape&, const ImageShape&) = default;
};

inline constexpr std::string_view image_formats = "JPEG, PNG, WebP, BMP, TIFF, GIF, PGM or PPM";

/// Whether `start` is the beginning of a file in one of the `image_formats`. 32 bytes are enough to tell.
bool is_image(std::string_view start);
/// Whether `start` begins an image that runs stored in format 1 could read. When resumed, they skip all other images.
bool is_jpeg_png_webp_or_bmp(std::string_view start);
/// Whether the extension, in upper or lower case, is that of one of the `image_formats`.
bool has_image_extension(const std::filesystem::path& path);

/// Reads the shape from the header, after any EXIF orientation. A grey image has 1 channel, and any other has 3.
ImageShape image_shape(std::string_view file);

/// Decodes the image upright, with 1 or 3 channels, and stretches it to `wanted` with an antialiased bilinear filter.
/// Transparent parts are laid on white. Any thread may call it.
void decode_image(std::string_view file, const ImageShape& wanted, std::span<uint8_t> pixels);

/// timm's preprocessing of a photograph: resize it, and then crop its centre or pad it to the wanted shape.
struct Framing {
  /// The wanted size as a fraction of the size that the image is resized to, which timm calls `crop_pct`.
  double kept_share = 1;
  /// Whether the filter is bicubic instead of bilinear. Both are antialiased, as in Pillow.
  bool is_bicubic = true;
  /// Whether the resized image covers that size, fits inside it, or is distorted to it.
  ResizeMode mode = ResizeMode::crop;
  /// The colour of padding: by default ImageNet's mean, which timm pads with. A grey image gets its green.
  std::array<uint8_t, 3> fill{124, 116, 104};

  friend bool operator==(const Framing&, const Framing&) = default;
};
void decode_image(std::string_view file, const ImageShape& wanted, const Framing& framing, std::span<uint8_t> pixels);

/// Resizes decoded pixels with the bilinear filter of `decode_image`. Both shapes must have the same channels.
void resize_image(std::span<const uint8_t> from, const ImageShape& from_shape, std::span<uint8_t> to,
                  const ImageShape& to_shape);

/// These encode an image of 1 or 3 channels.
std::string png_bytes(std::span<const uint8_t> pixels, const ImageShape& shape);
std::string jpeg_bytes(std::span<const uint8_t> pixels, const ImageShape& shape, int quality);

}  // namespace fulltilt
