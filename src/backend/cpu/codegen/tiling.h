// How a kernel's iteration space is cut into vectors, tiles and tasks. The tiling never depends on timing, and the
// number of threads never changes the order of a sum.
#pragma once

#include "backend/cpu/codegen/target.h"
#include "backend/cpu/lowering/kernel.h"
#include "core/memory.h"

namespace fulltilt::cpu {

inline constexpr int64_t line_floats = cache_line / sizeof(float);
inline constexpr int64_t wanted_tasks = 64;
/// An AMX register has up to so many rows, each of so many lanes.
inline constexpr int64_t amx_side = 16;
/// The largest MR and NR with AMX.
inline constexpr int64_t amx_tile_rows = 2 * amx_side;

/// The size of the fewest equal parts of at most `limit` that cover `total`.
int64_t even_part(int64_t total, int64_t limit);
int64_t reduction_count(const Kernel& kernel);

/// The last axis is the vector axis. A task is one chunk of the split axis at one point of the task axes.
struct LoopTiling {
  int64_t lanes = 1;
  /// How many vectors one iteration of the innermost loop handles.
  int64_t unroll = 1;

  int64_t split_axis = 0;
  int64_t chunk_extent = 1;
  int64_t chunks = 1;
  /// Whether the split axis is reduced. Each chunk then writes a partial result to its own row of a larger buffer.
  bool partial = false;
  Axes task_axes;

  int64_t tasks = 1;
  int64_t cycles = 0;
};

LoopTiling tile_loop(const Kernel& kernel, const Target& target);

/// The blocking of a GEMM, in BLIS's terms.
///
/// - N is cut into panels of NC columns, and each panel into micro-panels of NR columns.
/// - The rows of each position (see `Gemm::positions`) are cut into row blocks of MR rows. A tile is one row block at
///   one position. M is cut into chunks of MC tiles.
/// - K is cut into blocks of KC steps. A convolution's block takes that range from each tap.
///
/// The micro-kernel multiplies one tile of A by one micro-panel of B, with MR x NR accumulators in registers. A task is
/// one M chunk by one N panel, of one K split of one matrix, and takes K a block at a time. So a block of B stays in
/// the L2 cache for a whole chunk, and a tile of A in the L1 cache for a whole panel.
struct GemmTiling {
  bool uses_amx = false;
  int64_t lanes = 1;
  int64_t nr = 1;
  int64_t nc = 1;
  int64_t n_panels = 1;

  /// The rows of each of the first `full_row_blocks` row blocks. The other row blocks have MR - 1.
  int64_t mr = 1;
  /// How many row blocks each position has.
  int64_t row_blocks = 1;
  int64_t full_row_blocks = 1;
  int64_t tiles = 1;
  /// MC, counted in tiles.
  int64_t mc_tiles = 1;
  int64_t m_chunks = 1;
  /// The epilogue's reductions write a row of partial sums for each run of this many tiles. It divides MC, and does not
  /// depend on the number of threads.
  int64_t reduction_tiles = 1;
  /// How many such rows each matrix has.
  int64_t reduction_rows = 1;

  int64_t kc = 1;
  /// The unroll factor of the micro-kernel's K loop, where its trip count is a known multiple of that factor.
  int64_t unroll = 1;
  /// How many blocks each split of K has.
  int64_t k_blocks = 1;
  /// The rows that one tap takes in the packed block of B. Zero if B is read in place.
  int64_t packed_b_rows = 0;
  /// The floats that one step along K takes in a packed tile of A. Zero if A is read in place; only a transposed A is
  /// packed. AMX has a packing of its own.
  int64_t packed_a_width = 0;
  /// Neighbouring row blocks of a transposed A share cache lines, so this many are packed together.
  int64_t packed_a_tiles = 0;
  /// The distance in floats between consecutive packed tiles of A.
  int64_t packed_a_stride = 0;

  /// Offsets in floats into each thread's scratch memory. It holds, in order: the packed block of B; the packed tiles
  /// of A; for each of their K steps, the offset of the matching row of B; the C buffer; and a row for each reduction.
  int64_t packed_a_offset = 0;
  int64_t b_offsets_offset = 0;
  int64_t c_buffer_offset = 0;
  int64_t reductions_offset = 0;
  int64_t scratch_size = 0;

  int64_t tasks = 1;
  int64_t cycles = 0;

  int64_t micro_panels() const { return nc / nr; }
  /// The size of one packed block of B.
  int64_t packed_b_floats() const { return packed_a_offset; }
};

/// Whether a buffer of this many floats is too large to stay in the L2 cache beside the rest of the working set.
constexpr bool exceeds_cache(int64_t floats) { return floats > int64_t{1} << 16; }

GemmTiling tile_gemm(const Kernel& kernel, const Gemm& gemm, const Target& target);

/// The split-K factor. It is above 1 only for a GEMM whose C is too small to share among threads.
int64_t useful_k_splits(const Gemm& gemm, const Target& target);

}  // namespace fulltilt::cpu
