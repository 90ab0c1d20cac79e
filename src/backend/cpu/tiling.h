// How a kernel's iteration space is cut into vectors, tiles and tasks. It depends on the kernel and the instruction
// set alone, never on the threads or on timing, so results do not either.
#pragma once

#include "backend/cpu/kernel.h"
#include "backend/cpu/target.h"

namespace fulltilt::cpu {

/// The last axis is the vector axis. A task is one chunk of the split axis at one point of the task axes.
struct LoopTiling {
  int64_t lanes = 1;
  /// Vectors handled side by side.
  int64_t unroll = 1;

  int64_t split_axis = 0;
  int64_t chunk_extent = 1;
  int64_t chunks = 1;
  /// Each chunk reduces only its part, and writes that to its own row of a larger buffer.
  bool partial = false;
  Axes task_axes;

  int64_t tasks = 1;
  int64_t cycles = 0;
};

LoopTiling tile_loop(const Kernel& kernel, const Target& target);

/// A task is one panel of columns by one chunk of rows of one matrix. It takes the depth a block at a time.
struct ProductTiling {
  int64_t lanes = 1;
  /// The tile that is kept in registers.
  int64_t tile_vectors = 1;
  int64_t tile_rows = 1;

  int64_t panels = 1;
  int64_t chunk_rows = 1;
  int64_t chunks = 1;
  int64_t block_depth = 1;
  int64_t blocks = 1;
  /// Whether each block of the right operand is first copied to scratch memory, row by row.
  bool packs = false;

  /// In floats, for each thread: the packed block, then the sums.
  int64_t packed_size = 0;
  int64_t scratch_size = 0;

  int64_t tasks = 1;
  int64_t cycles = 0;

  int64_t panel_width() const { return tile_vectors * lanes; }
};

ProductTiling tile_product(const Kernel& kernel, const Matrices& product, const Target& target);

}  // namespace fulltilt::cpu
