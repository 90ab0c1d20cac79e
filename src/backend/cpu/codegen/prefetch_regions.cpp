#include "backend/cpu/codegen/prefetch_regions.h"

#include <map>

#include "backend/cpu/codegen/pack_a.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

using llvm::Value;

class RegionFinder {
 public:
  RegionFinder(FunctionBuilder& ir, const Gemm& gemm, const GemmTiling& tiling, const TilePosition& here)
      : ir_(ir), gemm_(gemm), tiling_(tiling), here_(here), micro_panels_(ceil_div(here.panel_columns, tiling.nr)) {}

  /// The epilogue's inputs and outputs that have the shape of C, as one region for each element size and use.
  std::vector<PrefetchRegion> epilogue(const Kernel& kernel) {
    // A store must first take its line from the other cores that have read it. Larger results have left their caches.
    constexpr int64_t most_cached_floats = int64_t{1} << 20;
    const bool takes_lines = gemm_.threads > 1 && gemm_.batch * gemm_.m * gemm_.n <= most_cached_floats;
    std::map<std::pair<int64_t, bool>, std::vector<Value*>> starts;
    for (const auto& [argument, dtype] : kernel.pointwise_arguments()) {
      const auto bytes = static_cast<int64_t>(byte_size(dtype));
      starts[{bytes, takes_lines && argument >= kernel.first_store_argument()}].push_back(
          ir_.bytes(ir_.buffer(argument), ir_.times(here_.result, bytes)));
    }
    const int64_t stride = gemm_.n * (gemm_.a_transposed ? 1 : gemm_.positions());
    std::vector<PrefetchRegion> regions;
    regions.reserve(starts.size());
    for (const auto& [kind, addresses] : starts) {
      const auto [bytes, is_written] = kind;
      regions.push_back({.starts = addresses,
                         .extents = {tiling_.mr},
                         .strides = {stride * bytes},
                         .row_bytes = here_.micro_panel_columns * bytes,
                         .is_wanted = here_.is_last_block,
                         .is_written = is_written});
    }
    return regions;
  }

  PrefetchRegion next_a_tile() {
    const int64_t bytes = here_.a.element_bytes();
    Value* row = first_row_of(ir_, tiling_, ir_.plus(here_.row_block, 1));
    return {.starts = starts_of(here_.a.plus(ir_, ir_.plus(ir_.times(row, gemm_.k), here_.block_start))),
            .extents = {tiling_.mr},
            .strides = {gemm_.k * bytes},
            .row_bytes = tiling_.kc * bytes,
            .shares = micro_panels_,
            .share = here_.micro_panel};
  }

  /// The tiles of A that will be packed next. The last group of one K block is followed by the first group of the next
  /// block.
  PrefetchRegion next_packed_a_group() {
    const int64_t bytes = here_.a.element_bytes();
    Value* in_group = ir_.CreateURem(here_.row_block, ir_.number(tiling_.packed_a_tiles));
    Value* next = ir_.plus(ir_.CreateSub(here_.row_block, in_group), tiling_.packed_a_tiles);
    Value* first = ir_.CreateSub(here_.row_block, here_.tile_in_chunk);
    Value* wraps = ir_.CreateICmpSGE(next, ir_.smin(ir_.plus(first, tiling_.mc_tiles), tiling_.row_blocks));
    Value* row = first_row_of(ir_, tiling_, ir_.CreateSelect(wraps, first, next));
    Value* step = ir_.CreateSelect(wraps, ir_.plus(here_.block_start, tiling_.kc), here_.block_start);
    return {.starts = starts_of(here_.a.plus(ir_, ir_.plus(ir_.times(step, gemm_.m), row))),
            .extents = {tiling_.kc},
            .strides = {gemm_.m * bytes},
            .row_bytes = tiling_.packed_a_tiles * tiling_.mr * bytes,
            .shares = tiling_.packed_a_tiles * micro_panels_,
            .share = ir_.plus(ir_.times(in_group, micro_panels_), here_.micro_panel)};
  }

  PrefetchRegion next_b_block() {
    const int64_t bytes = here_.b.element_bytes();
    const int64_t stride = gemm_.b_stride();
    const bool is_transposed = gemm_.b_transposed;
    const int64_t tap_floats = gemm_.k / gemm_.k_taps() * gemm_.n;
    return {.starts = starts_of(here_.b.plus(ir_, tiling_.kc * (is_transposed ? 1 : stride))),
            .extents = {gemm_.k_taps(), is_transposed ? here_.panel_columns : tiling_.kc},
            .strides = {tap_floats * int64_t{sizeof(float)}, stride * bytes},
            .row_bytes = (is_transposed ? tiling_.kc : here_.panel_columns) * bytes,
            .shares = tiling_.mc_tiles * micro_panels_,
            .share = ir_.plus(ir_.times(here_.tile_in_chunk, micro_panels_), here_.micro_panel),
            .is_wanted = ir_.CreateNot(gemm_.may_keep_b ? ir_.CreateOr(here_.is_last_block, here_.is_b_kept)
                                                        : here_.is_last_block)};
  }

  /// Kept blocks lie in the order of the tasks, so the last block of one panel is followed by the first of the next.
  PrefetchRegion next_kept_b_block() {
    return {.starts = {ir_.floats(here_.kept_b, tiling_.packed_b_floats())},
            .extents = {},
            .strides = {},
            .row_bytes = tiling_.packed_b_floats() * int64_t{sizeof(float)},
            .shares = tiling_.mc_tiles * micro_panels_,
            .share = ir_.plus(ir_.times(here_.tile_in_chunk, micro_panels_), here_.micro_panel),
            .is_wanted = here_.is_b_kept};
  }

 private:
  std::vector<Value*> starts_of(const OperandPointer& operand) {
    if (operand.pair_distance == 0) return {operand.address};
    return {operand.address, operand.plus(ir_, operand.pair_distance).address};
  }

  FunctionBuilder& ir_;
  const Gemm& gemm_;
  const GemmTiling& tiling_;
  const TilePosition& here_;
  int64_t micro_panels_;
};

}  // namespace

std::vector<PrefetchRegion> prefetch_regions(FunctionBuilder& ir, const Kernel& kernel, const Gemm& gemm,
                                             const GemmTiling& tiling, const TilePosition& here) {
  RegionFinder finder(ir, gemm, tiling, here);
  std::vector<PrefetchRegion> regions;
  // What another thread has written or read is far away too, however small it is.
  const bool is_shared = gemm.threads > 1;
  if (is_shared || exceeds_cache(gemm.batch * gemm.m * gemm.n)) regions = finder.epilogue(kernel);
  // Only a skinny GEMM has a larger KC. Its rows are long or contiguous, so the hardware prefetcher follows them.
  constexpr int64_t largest_kc = 2048;
  if (tiling.kc > largest_kc) return regions;
  // A convolution's next tile reads mostly the same pixels as the current tile, so its A is not prefetched.
  if (!gemm.conv && (is_shared || exceeds_cache(gemm.batch * gemm.m * gemm.k))) {
    if (!gemm.a_transposed && tiling.row_blocks > 1) regions.push_back(finder.next_a_tile());
    if (tiling.packed_a_tiles > 0 && tiling.k_blocks > 1) regions.push_back(finder.next_packed_a_group());
  }
  if (tiling.k_blocks > 1 && exceeds_cache(gemm.batch * gemm.k * gemm.n)) regions.push_back(finder.next_b_block());
  if (gemm.may_keep_b && exceeds_cache(gemm.batch * gemm.k * gemm.n)) regions.push_back(finder.next_kept_b_block());
  return regions;
}

}  // namespace fulltilt::cpu
