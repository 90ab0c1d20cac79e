#include "backend/cpu/codegen/tiling.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

/// An NC of four cache lines. Shorter contiguous runs get little of the memory's bandwidth.
constexpr int64_t narrow_nc = 64;
constexpr int64_t l1_floats = 8192;

int64_t lanes_for(int64_t extent, const Target& target) {
  return std::min(target.lanes, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(extent))));
}

int64_t unroll_for(const Kernel& kernel, const Target& target) {
  const int64_t reductions = reduction_count(kernel);
  if (reductions > 0) return std::clamp<int64_t>(target.registers / (2 * reductions), 1, 4);
  if (kernel.cycles() <= 40) return 4;
  // Long dependency chains gain from interleaving, as long as their values stay in registers.
  return kernel.cycles() <= 200 ? target.registers / 8 : 1;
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
  // A shorter one is split if there is work for several tasks, and the kept axes give few.
  constexpr int64_t fewest_terms = 16;
  constexpr int64_t vectors_per_task = 512;
  const int64_t for_threads = outer_kept < wanted_tasks / 4 ? std::min(serial_terms / fewest_terms,
                                                                       kept * terms / tiling.lanes / vectors_per_task)
                                                            : 1;
  int64_t chunks = 1;
  tiling.split_axis = last;
  if ((serial_terms >= 4 * terms_per_chunk || for_threads >= 8) && kept * wanted_tasks <= most_partial_results) {
    tiling.split_axis = std::ranges::find(kernel.reduced, true) - kernel.reduced.begin();
    chunks = std::min(wanted_tasks, std::max(serial_terms / terms_per_chunk, for_threads));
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

/// A larger NC reads A less often. Processors with AVX-512 mostly have twice the L2 cache.
int64_t largest_nc(const Target& target) { return std::max<int64_t>(128, 16 * target.lanes); }

void set_nc(GemmTiling& tiling, const Gemm& gemm, int64_t most_micro_panels) {
  tiling.nc = even_part(ceil_div(gemm.n, tiling.nr), most_micro_panels) * tiling.nr;
  tiling.n_panels = ceil_div(gemm.n, tiling.nc);
}

void set_mc(GemmTiling& tiling, int64_t most_tiles) {
  // MC is a whole number of runs. Rounding it down may add a short chunk, and rounding it up may leave threads idle.
  const int64_t part = even_part(tiling.tiles, most_tiles);
  tiling.mc_tiles = std::max<int64_t>(
      std::min(ceil_div(part, tiling.reduction_tiles), (part + (part / 8)) / tiling.reduction_tiles), 1);
  tiling.mc_tiles *= tiling.reduction_tiles;
  tiling.m_chunks = ceil_div(tiling.tiles, tiling.mc_tiles);
}

int64_t task_count(const Gemm& gemm, const GemmTiling& tiling) {
  return gemm.k_splits * gemm.batch * tiling.n_panels * tiling.m_chunks;
}

/// A smaller product would leave most of each register empty.
bool suits_amx(const Gemm& gemm, const Target& target) {
  return target.amx != Amx::none && gemm.paired && gemm.n >= amx_side &&
         std::min(gemm.rows_per_position(), gemm.k / gemm.k_taps()) >= amx_side / 2;
}

/// Chooses MR and NR for the registers, and the largest MC and NC that the caches allow.
GemmTiling choose_tiles(const Gemm& gemm, const Target& target) {
  GemmTiling tiling;
  tiling.lanes = lanes_for(gemm.n, target);
  const int64_t vectors = even_part(ceil_div(gemm.n, tiling.lanes), target.registers / 8);
  tiling.uses_amx = suits_amx(gemm, target);
  tiling.nr = tiling.uses_amx ? std::min(round_up(gemm.n, amx_side), amx_tile_rows) : vectors * tiling.lanes;
  set_nc(tiling, gemm, largest_nc(target) / tiling.nr);

  // Beside the accumulators, the registers hold one row of B's micro-panel and one broadcast element of A.
  int64_t most_rows = std::min<int64_t>((target.registers - vectors - 1) / vectors, 12);
  // Rows of A that are whole pages apart all map to one set of the L1 cache, which may have only eight ways.
  constexpr int64_t page_floats = 1024;
  if (gemm.a_row_stride() % page_floats == 0) most_rows = std::min<int64_t>(most_rows, 6);
  if (tiling.uses_amx) most_rows = amx_tile_rows;
  const int64_t rows = gemm.rows_per_position();
  tiling.row_blocks = ceil_div(rows, most_rows);
  tiling.mr = ceil_div(rows, tiling.row_blocks);
  tiling.full_row_blocks = rows - (tiling.row_blocks * (tiling.mr - 1));
  tiling.tiles = tiling.row_blocks * gemm.positions();
  constexpr int64_t most_chunk_rows = 512;
  set_mc(tiling, most_chunk_rows / tiling.mr);
  return tiling;
}

int64_t gemm_cycles(const Gemm& gemm, const GemmTiling& tiling) { return gemm.multiply_adds() / (2 * tiling.lanes); }

/// Narrows NC by up to half, if the threads then get more even shares. A narrow last panel is no task's worth of work.
void balance_panels(GemmTiling& tiling, const Gemm& gemm) {
  const int64_t each_panel = task_count(gemm, tiling) / tiling.n_panels;
  const auto busiest_threads_columns = [&](int64_t nc) {
    const int64_t tasks = each_panel * std::max<int64_t>((gemm.n + (nc / 2)) / nc, 1);
    return std::max(ceil_div(tasks, gemm.threads) * nc, each_panel * gemm.n / gemm.threads);
  };
  const int64_t widest = tiling.nc;
  for (int64_t nc = widest - tiling.nr; 2 * nc >= widest && nc >= narrow_nc; nc -= tiling.nr) {
    if (8 * busiest_threads_columns(nc) <= 7 * busiest_threads_columns(tiling.nc)) tiling.nc = nc;
  }
  tiling.n_panels = ceil_div(gemm.n, tiling.nc);
}

/// Shrinks MC and NC until every thread has a few tasks, and no further: each M chunk reads B again, and each N panel
/// reads A again.
void divide_tasks(GemmTiling& tiling, const Gemm& gemm) {
  if (gemm.threads == 1) return;
  constexpr int64_t cycles_per_task = 250'000;
  const int64_t tasks_each = gemm_cycles(gemm, tiling) / gemm.threads / cycles_per_task;
  // A transposed A costs the most to read again, so it gets fewer tasks.
  const int64_t wanted = gemm.threads * std::clamp<int64_t>(tasks_each, 1, gemm.a_transposed ? 2 : 4);
  const auto split_m = [&](int64_t tasks, int64_t fewest_rows) {
    const int64_t most_chunks = gemm.m / fewest_rows;
    const int64_t each_chunk = task_count(gemm, tiling) / tiling.m_chunks;
    const int64_t chunks = std::max(tiling.m_chunks, std::min(ceil_div(tasks, each_chunk), most_chunks));
    const int64_t even_chunks = round_up(chunks, gemm.threads / std::gcd(gemm.threads, each_chunk));
    set_mc(tiling, ceil_div(tiling.tiles, even_chunks <= most_chunks ? even_chunks : chunks));
  };
  constexpr int64_t fewest_chunk_rows = 16;
  split_m(wanted, exceeds_cache(gemm.k * gemm.n) ? 128 : fewest_chunk_rows);
  while (tiling.micro_panels() > 1 && task_count(gemm, tiling) < (tiling.nc > narrow_nc ? wanted : gemm.threads))
    set_nc(tiling, gemm, ceil_div(tiling.micro_panels(), 2));
  if (task_count(gemm, tiling) < gemm.threads) split_m(gemm.threads, fewest_chunk_rows);
  balance_panels(tiling, gemm);
}

/// Makes the runs of tiles short enough for many threads, but no shorter than repays a row of partial sums.
void choose_reduction_tiles(GemmTiling& tiling, const Gemm& gemm) {
  constexpr int64_t fewest_rows = 16;
  const int64_t wanted_rows = ceil_div(2 * wanted_tasks, gemm.batch * ceil_div(gemm.n, tiling.nr));
  const auto runs = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(gemm.m / fewest_rows, 1, wanted_rows))));
  tiling.reduction_tiles = std::min(ceil_div(tiling.tiles, runs), tiling.mc_tiles);
  tiling.reduction_rows = ceil_div(tiling.tiles, tiling.reduction_tiles);
  set_mc(tiling, tiling.mc_tiles);
}

int64_t largest_kc(const Gemm& gemm, const GemmTiling& tiling, const Target& target) {
  // With AMX, a packed tile of A stays in the L1 cache.
  if (tiling.uses_amx) return std::max<int64_t>(288 / amx_side / gemm.k_taps(), 1) * amx_side;
  // The sides of Winograd's products depend on the number of threads, and the order of their sums must not.
  if (gemm.gap_rows > 0) return 256;
  // A block of B leaves room for the C buffer and for A in the L2 cache, which is taken to be 512 KiB for an NC of 128.
  const int64_t block_floats = 288 * largest_nc(target);
  const int64_t l2_limit = std::max<int64_t>(block_floats / tiling.nc / gemm.k_taps(), 1);
  if (!gemm.a_transposed) return l2_limit;
  // With A transposed, the next tiles reuse this tile's cache lines. KC must be small enough for those lines to stay in
  // the cache, where a stride with a large power of two maps them to few sets.
  const int64_t lines_apart = std::gcd(gemm.a_k_stride(), int64_t{1} << 12);
  const int64_t kc = std::min(l2_limit, std::clamp<int64_t>((int64_t{1} << 17) / lines_apart, 128, 256));
  // If K needs several blocks anyway, a micro-panel of B might as well fit in the L1 cache.
  return gemm.k <= kc ? kc : std::min(kc, l1_floats / tiling.nr);
}

void choose_packing(GemmTiling& tiling, const Gemm& gemm) {
  // Packing avoids cache conflicts between rows that lie far apart, and pays once the rows are read many times.
  const int64_t block_rows = gemm.k_taps() * tiling.kc;
  if (tiling.uses_amx) {
    tiling.packed_b_rows = tiling.kc;
    return;
  }
  if (gemm.b_transposed) {
    tiling.packed_b_rows = round_up(tiling.kc, tiling.lanes);
  } else if (gemm.paired || (gemm.n > tiling.nr && block_rows * gemm.n > l1_floats && tiling.mc_tiles >= 4)) {
    tiling.packed_b_rows = tiling.kc;
  }
  const bool is_scattered = gemm.conv || block_rows * gemm.a_k_stride() > l1_floats;
  if (gemm.a_transposed && (gemm.paired || (tiling.micro_panels() > 1 && is_scattered))) {
    tiling.packed_a_width = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(tiling.mr)));
    constexpr int64_t most_rows = 3 * line_floats;
    tiling.packed_a_tiles = even_part(tiling.row_blocks, std::min(most_rows / tiling.mr, tiling.mc_tiles));
    // One extra cache line keeps the packed tiles from mapping to the same cache sets.
    tiling.packed_a_stride = round_up(tiling.kc * tiling.packed_a_width, line_floats) + line_floats;
  }
}

}  // namespace

int64_t even_part(int64_t total, int64_t limit) { return ceil_div(total, ceil_div(total, limit)); }

int64_t reduction_count(const Kernel& kernel) {
  return std::ranges::count_if(kernel.stores, [](const Store& store) { return store.reduction.has_value(); });
}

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

GemmTiling tile_gemm(const Kernel& kernel, const Gemm& gemm, const Target& target) {
  GemmTiling tiling = choose_tiles(gemm, target);
  const int64_t k_per_tap = gemm.k / gemm.k_taps();
  tiling.k_blocks = ceil_div(ceil_div(k_per_tap, gemm.k_splits), largest_kc(gemm, tiling, target));
  tiling.kc = round_up(ceil_div(k_per_tap, gemm.k_splits * tiling.k_blocks), tiling.uses_amx ? amx_side : 1);
  if (reduction_count(kernel) > 0) choose_reduction_tiles(tiling, gemm);
  divide_tasks(tiling, gemm);
  choose_packing(tiling, gemm);
  // Unrolling by four is faster than by two, but takes a quarter longer to compile.
  tiling.unroll = gemm.multiply_adds() >= int64_t{1} << 28 ? 4 : 2;

  const int64_t c_buffer_rows = (tiling.k_blocks > 1 ? tiling.mc_tiles : 1) * tiling.mr;
  tiling.packed_a_offset = gemm.k_taps() * tiling.packed_b_rows * tiling.nc;
  // For AMX, a transposed A is gathered and then transposed.
  const int64_t packed_a_floats = tiling.uses_amx ? (gemm.a_transposed ? 2 : gemm.k_taps()) * tiling.kc * amx_tile_rows
                                                  : tiling.packed_a_tiles * tiling.packed_a_stride;
  tiling.b_offsets_offset = tiling.packed_a_offset + packed_a_floats;
  tiling.c_buffer_offset =
      round_up(tiling.b_offsets_offset + (tiling.packed_a_tiles > 0 ? tiling.kc : 0), tiling.lanes);
  tiling.reductions_offset = tiling.c_buffer_offset + (c_buffer_rows * tiling.nc);
  tiling.scratch_size = tiling.reductions_offset + (reduction_count(kernel) * tiling.nc);

  tiling.tasks = task_count(gemm, tiling);
  tiling.cycles = gemm.batch * gemm.m * ceil_div(gemm.n, tiling.lanes) * (gemm.k + kernel.cycles());
  return tiling;
}

int64_t useful_k_splits(const Gemm& gemm, const Target& target) {
  if (gemm.k_taps() > 1 || gemm.gap_rows > 0) return 1;
  GemmTiling tiling = choose_tiles(gemm, target);
  set_nc(tiling, gemm, narrow_nc / tiling.nr);
  constexpr int64_t cycles_per_task = 500'000;
  const int64_t wanted = std::clamp(gemm_cycles(gemm, tiling) / cycles_per_task, wanted_tasks / 8, wanted_tasks);
  // Each split's partial C is written and read once more, which only a long K repays.
  constexpr int64_t smallest_split = 1024;
  const int64_t k_splits = std::min(wanted / task_count(gemm, tiling), gemm.k / smallest_split);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(k_splits, 1))));
}

}  // namespace fulltilt::cpu
