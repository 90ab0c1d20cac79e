#include "backend/cpu/tiling.h"

#include <algorithm>
#include <bit>

#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

constexpr int64_t wanted_tasks = 64;

int64_t lanes_for(int64_t extent, const Target& target) {
  return std::min(target.lanes, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent))));
}

/// The size of the fewest equal parts of at most `limit` that cover `total`.
int64_t even_part(int64_t total, int64_t limit) { return ceil_div(total, ceil_div(total, limit)); }

int64_t unroll_for(const Kernel& kernel, const Target& target) {
  const int64_t reductions =
      std::ranges::count_if(kernel.stores, [](const Store& s) { return s.reduction.has_value(); });
  if (reductions > 0) return std::clamp<int64_t>(target.registers / (2 * reductions), 1, 4);
  return kernel.cycles() <= 40 ? 4 : 1;
}

void choose_split(const Kernel& kernel, LoopTiling& tiling) {
  const int64_t last = kernel.rank() - 1;
  const int64_t kept = kernel.kept_count();
  const int64_t terms = element_count(kernel.extents) / kept;
  const int64_t serial_terms = kernel.reduced[last] ? terms / tiling.lanes : terms;
  const int64_t outer_kept = kernel.reduced[last] ? kept : kept / kernel.extents[last];

  // A long reduction is split even where there are tasks enough, because shorter sums round less.
  constexpr int64_t terms_per_chunk = 256;
  constexpr int64_t most_partial_results = int64_t{1} << 20;
  constexpr int64_t vectors_per_chunk = 16;
  int64_t chunks = 1;
  tiling.split_axis = last;
  if (serial_terms >= 4 * terms_per_chunk && kept * wanted_tasks <= most_partial_results) {
    tiling.split_axis = std::ranges::find(kernel.reduced, true) - kernel.reduced.begin();
    chunks = std::min(wanted_tasks, serial_terms / terms_per_chunk);
  } else if (!kernel.reduced[last] && outer_kept < wanted_tasks) {
    chunks =
        std::clamp<int64_t>(kernel.extents[last] / (tiling.lanes * vectors_per_chunk), 1, wanted_tasks / outer_kept);
  }
  const int64_t extent = kernel.extents[tiling.split_axis];
  tiling.chunk_extent =
      round_up(ceil_div(extent, chunks), tiling.split_axis == last ? tiling.lanes * tiling.unroll : 1);
  tiling.chunks = ceil_div(extent, tiling.chunk_extent);
  tiling.partial = tiling.chunks > 1 && kernel.reduced[tiling.split_axis];
}

}  // namespace

LoopTiling tile_loop(const Kernel& kernel, const Target& target) {
  LoopTiling tiling;
  const int64_t extent = kernel.extents.back();
  tiling.lanes = lanes_for(extent, target);
  tiling.unroll = std::min(unroll_for(kernel, target), ceil_div(extent, tiling.lanes));
  choose_split(kernel, tiling);
  tiling.tasks = tiling.chunks;
  for (int64_t axis = 0; axis + 1 < kernel.rank() && tiling.tasks < wanted_tasks; ++axis) {
    if (kernel.reduced[axis]) continue;
    tiling.task_axes.push_back(axis);
    tiling.tasks *= kernel.extents[axis];
  }
  tiling.cycles = element_count(kernel.extents) / extent * ceil_div(extent, tiling.lanes) * kernel.cycles();
  return tiling;
}

ProductTiling tile_product(const Kernel& kernel, const Matrices& product, const Target& target) {
  ProductTiling tiling;
  tiling.lanes = lanes_for(product.columns, target);
  const int64_t vectors = ceil_div(product.columns, tiling.lanes);
  tiling.tile_vectors = even_part(vectors, target.registers / 8);
  tiling.panels = ceil_div(vectors, tiling.tile_vectors);
  // The registers also hold one row of the right operand and one broadcast element of the left.
  const int64_t most_rows = std::min<int64_t>((target.registers - tiling.tile_vectors - 1) / tiling.tile_vectors, 12);
  tiling.tile_rows = even_part(product.rows, most_rows);

  constexpr int64_t block_floats = 16384;
  tiling.block_depth = even_part(product.depth, block_floats / tiling.panel_width());
  tiling.blocks = ceil_div(product.depth, tiling.block_depth);

  // Each chunk packs the panel anew, so rows are divided only until there are tasks enough.
  constexpr int64_t fewest_rows = 48;
  constexpr int64_t most_chunk_rows = 512;
  const int64_t wanted_chunks = ceil_div(wanted_tasks / 8, product.batch * tiling.panels);
  const int64_t chunk_rows = std::clamp(ceil_div(product.rows, wanted_chunks), fewest_rows, most_chunk_rows);
  tiling.chunk_rows = round_up(even_part(product.rows, chunk_rows), tiling.tile_rows);
  tiling.chunks = ceil_div(product.rows, tiling.chunk_rows);

  // Rows that lie far apart share cache sets, which matters once a block is read many times.
  const bool is_scattered = tiling.panels > 1 && tiling.block_depth * product.columns > block_floats / 2;
  tiling.packs = product.rhs_transposed || (is_scattered && tiling.chunk_rows >= 4 * tiling.tile_rows);
  tiling.packed_size = tiling.packs ? round_up(tiling.block_depth, tiling.lanes) * tiling.panel_width() : 0;
  const int64_t sum_rows = tiling.blocks > 1 ? tiling.chunk_rows : tiling.tile_rows;
  tiling.scratch_size = tiling.packed_size + (sum_rows * tiling.panel_width());

  tiling.tasks = product.batch * tiling.panels * tiling.chunks;
  tiling.cycles = product.batch * product.rows * vectors * (product.depth + kernel.cycles());
  return tiling;
}

}  // namespace fulltilt::cpu
