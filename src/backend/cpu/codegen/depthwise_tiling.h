// How a depthwise convolution is cut into tiles and tasks. The number of threads plays no part.
#pragma once

#include "backend/cpu/codegen/target.h"
#include "backend/cpu/lowering/kernel.h"

namespace fulltilt::cpu {

/// One multiplication within a row of the window.
struct RowTap {
  /// The source's column, counted from the tile's own origin.
  int64_t source;
  /// The pixel of the tile, and the window's column.
  int64_t pixel;
  int64_t cell;

  friend auto operator<=>(const RowTap&, const RowTap&) = default;
};

/// Neighbouring tiles of a row that meet the same padding, and so share their code.
struct TileRun {
  int64_t last_tile;
  int64_t width;
  /// In the order of the source, so that each of its pixels is loaded once.
  std::vector<RowTap> taps;
};

/// A tile is a few neighbouring pixels in one row of the swept image. One vector of their channels is in registers at a
/// time. A task is a chunk of tiles by a panel of those vectors. The last vector overlaps the one before, if need be.
struct DepthwiseTiling {
  int64_t lanes = 1;
  int64_t vectors = 1;
  int64_t panel_vectors = 1;
  /// Only the gradient of the filters has more than one.
  int64_t panels = 1;

  int64_t width = 1;
  /// How many columns of the source lie between the origins of two tiles.
  int64_t source_step = 1;
  int64_t row_tiles = 1;
  std::vector<TileRun> runs;
  int64_t tiles = 1;
  int64_t chunk_tiles = 1;
  /// Each chunk writes a row of its own of partial sums: the epilogue's reductions, or the gradient of the filters.
  int64_t chunks = 1;

  /// In floats. A thread's scratch memory holds its sums, and then the results of one tile.
  int64_t sums_size = 0;
  int64_t scratch_size = 0;

  int64_t tasks = 1;
  int64_t cycles = 0;
};

DepthwiseTiling tile_depthwise(const Kernel& kernel, const Depthwise& depthwise, const Target& target);

}  // namespace fulltilt::cpu
