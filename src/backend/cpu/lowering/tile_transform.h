// The transforms of Winograd's convolution F(4x4, 3x3), which takes 36 multiplications for a tile of 4x4 results where
// the direct one takes 144. In Lavin and Gray's terms, with d a patch of the input and g the filter:
//
//     result           = At [(Bt d B) * (G g Gt)] A
//     filter gradient  = Gt [sum over the tiles of (Bt d B) * (A gradient At)] G
//
// The 6x6 values in brackets are a tile's *spectrum*. Summed over the channels, each of its 36 points is a GEMM.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "fulltilt/array.h"

namespace fulltilt::cpu {

inline constexpr int64_t tile_side = 4;
inline constexpr int64_t filter_side = 3;
inline constexpr int64_t spectrum_side = tile_side + filter_side - 1;
inline constexpr int64_t spectrum_points = spectrum_side * spectrum_side;

/// Where an image's tiles lie along its height or its width.
struct TiledAxis {
  int64_t extent = filter_side;
  int64_t tiles = 1;
  /// The first tile begins this far before the image.
  int64_t padding = 0;
};

/// Computes L X Lt for each tile X and channel, between images and spectra. Spectra are float32, and are stored one
/// group at a time, as [points, tiles + `gap_rows`, channels]. A group has either some of the tiles or some of the
/// channels.
///
/// Filters of [3, 3, inputs, outputs] count as one image for each input, with the outputs for channels.
struct TileTransform {
  enum class Kind : uint8_t { input, gradient, filters, flipped_filters, result, filter_gradient };

  Kind kind;
  /// Of the images that are read.
  DType dtype;
  int64_t images;
  std::array<TiledAxis, 2> axes;
  int64_t channels;
  int64_t group_tiles = 1;
  /// It divides `channels`.
  int64_t group_channels = channels;

  /// An inverse transform goes from spectra to images, through its kernel's epilogue.
  bool is_inverse() const { return kind >= Kind::result; }
  bool is_of_filters() const { return kind != Kind::input && kind != Kind::gradient && kind != Kind::result; }
  /// Keeps the points of a tile from mapping to one set of the L1 cache.
  static constexpr int64_t gap_rows = 1;
  int64_t point_stride() const { return (group_tiles + gap_rows) * group_channels; }
  int64_t tiles() const { return images * axes[0].tiles * axes[1].tiles; }
  /// L, by rows.
  std::vector<std::vector<double>> matrix() const;

  /// A task is a chunk of this many tiles by a panel of channels, of which the last takes all that are left. Tasks are
  /// numbered across the groups.
  static constexpr int64_t chunk_tiles = 2;
  static constexpr int64_t panel_channels = 256;
  int64_t chunks() const;
  /// In one group.
  int64_t panels() const;
  int64_t group_tasks() const;
  int64_t tasks() const;
};

std::string to_string(const TileTransform& transform);

}  // namespace fulltilt::cpu
