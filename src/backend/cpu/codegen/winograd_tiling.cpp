#include "backend/cpu/codegen/winograd_tiling.h"

#include "backend/cpu/codegen/tiling.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

using TransformKind = TileTransform::Kind;

/// The convolution's windows as the graph has them, before any pairing of bfloat16.
WindowSpec unpaired_spec(const Gemm& gemm, const ImplicitConv& conv) {
  WindowSpec spec = conv.spec;
  if (gemm.paired && conv.op == Op::Conv) spec.input[3] *= 2;
  if (gemm.paired && conv.op == Op::ConvKernelGrad) spec.input[0] = (2 * spec.input[0]) - (gemm.has_odd_tail ? 1 : 0);
  return spec;
}

std::array<TileTransform, 3> choose_transforms(const Gemm& gemm, const ImplicitConv& conv) {
  const WindowSpec spec = unpaired_spec(gemm, conv);
  const DType dtype = gemm.paired ? DType::bfloat16 : DType::float32;
  const bool is_backward = conv.op == Op::ConvInputGrad;
  const Shape output = spec.output(is_backward ? gemm.k / conv.taps() * (gemm.paired ? 2 : 1) : gemm.n);
  // The tiles cover the swept image. The input's gradient is a convolution of the output's, with flipped filters.
  const Shape& swept = is_backward ? spec.input : output;
  const Shape& source = is_backward ? output : spec.input;
  TileTransform patches{TransformKind::input, dtype, source[0], {}, source[3]};
  TileTransform tiles{TransformKind::result, dtype, swept[0], {}, swept[3]};
  for (size_t axis = 0; axis < 2; ++axis) {
    const int64_t count = ceil_div(swept[axis + 1], tile_side);
    const int64_t padding = spec.axes.at(axis).pad_before;
    patches.axes.at(axis) = {source[axis + 1], count, is_backward ? filter_side - 1 - padding : padding};
    tiles.axes.at(axis) = {swept[axis + 1], count};
  }
  TileTransform filters{TransformKind::filters, dtype, spec.input[3], {}, output[3]};
  if (is_backward) filters.kind = TransformKind::flipped_filters;
  if (conv.op != Op::ConvKernelGrad) return {patches, filters, tiles};
  tiles.kind = TransformKind::gradient;
  filters.kind = TransformKind::filter_gradient;
  return {patches, tiles, filters};
}

/// How many taps of all the windows along an axis lie inside the image.
int64_t taps_inside(const WindowAxis& axis, int64_t input) {
  const int64_t windows = axis.output_extent(input);
  int64_t count = 0;
  for (int64_t cell = 0; cell < axis.size; ++cell) {
    const int64_t first = axis.input_position(0, cell);
    count += std::max<int64_t>(std::min(first + windows, input) - std::max<int64_t>(first, 0), 0);
  }
  return count;
}

bool is_faster(const WinogradTiling& tiling, const Gemm& gemm, const ImplicitConv& conv, const Target& target) {
  const TileTransform& patches = tiling.transforms[0];
  const TileTransform& filters = tiling.transforms.at(conv.op == Op::ConvKernelGrad ? 2 : 1);
  const int64_t channel_pairs = filters.images * filters.channels;
  const WindowSpec& spec = conv.spec;
  const int64_t direct = patches.images * taps_inside(spec.axes[0], spec.input[1]) *
                         taps_inside(spec.axes[1], spec.input[2]) * channel_pairs;
  // Below this, the time saved would seldom repay the compilation of four kernels in place of one.
  constexpr int64_t fewest_multiply_adds = int64_t{1} << 24;
  if (direct < fewest_multiply_adds || std::min(filters.images, filters.channels) < target.lanes) return false;
  const int64_t each_cycle = 2 * target.lanes;
  int64_t cycles = patches.tiles() * spectrum_points * channel_pairs / each_cycle;
  for (const TileTransform& transform : tiling.transforms) cycles += transform.tiles() * tile_cycles(transform, target);
  // The transforms and their products are in float32. These speed-ups of bfloat16 are typical ones, because a measured
  // one would make the rounding depend on timing.
  const double speedup = !gemm.paired ? 1 : target.amx != Amx::none ? 6 : target.has_fast_bfloat16 ? 2 : 1;
  return static_cast<double>(cycles * each_cycle) * speedup < 0.9 * static_cast<double>(direct);
}

/// Whether whole groups would keep the threads busy for most of the time.
bool fill_threads(int64_t groups, int threads) { return 10 * groups >= 7 * round_up(groups, threads); }

/// For few tiles and many filters. Returns false if the channels do not divide evenly.
bool group_by_channels(WinogradTiling& tiling, const Target& target, int threads) {
  auto& [a, b, c] = tiling.transforms;
  const int64_t width = 2 * target.lanes;
  if (c.channels % width != 0) return false;
  if (!fill_threads(c.channels / width, threads)) return true;
  tiling.groups = c.channels / width;
  tiling.has_private_groups = true;
  c.group_channels = width;
  (b.kind == TransformKind::flipped_filters ? b.group_tiles : b.group_channels) = width;
  return true;
}

void group_by_tiles(WinogradTiling& tiling, int threads) {
  auto& [a, b, c] = tiling.transforms;
  const bool sums_tiles = c.is_of_filters();
  tiling.whole = sums_tiles ? 2 : 1;
  // A thread's own group is meant for the L2 cache, and a shared one for the L3 cache. Each group reads the filters'
  // spectra again, or adds to them, which takes some tiles to repay.
  const int64_t tile_floats = spectrum_points * (a.channels + c.channels);
  const int64_t most_tiles = sums_tiles ? std::max<int64_t>((int64_t{1} << 20) / tile_floats, 128)
                                        : std::max<int64_t>((int64_t{1} << 17) / tile_floats, 36);
  tiling.has_private_groups = !sums_tiles && fill_threads(ceil_div(a.tiles(), most_tiles), threads);
  const int64_t sharers = sums_tiles || tiling.has_private_groups ? 1 : 2 * threads;
  a.group_tiles = round_up(even_part(a.tiles(), most_tiles * sharers), TileTransform::chunk_tiles);
  (sums_tiles ? b : c).group_tiles = a.group_tiles;
  tiling.groups = ceil_div(a.tiles(), a.group_tiles);
}

}  // namespace

int64_t tile_cycles(const TileTransform& transform, const Target& target) {
  // It is bound by the caches.
  return spectrum_points * ceil_div(transform.channels, target.lanes) * 6;
}

std::optional<WinogradTiling> tile_winograd(const Gemm& direct, const Target& target, int threads) {
  const auto suits = [](const WindowAxis& axis) {
    return axis.size == filter_side && axis.stride == 1 && axis.dilation == 1;
  };
  if (!target.uses_winograd || !direct.conv || !std::ranges::all_of(direct.conv->spec.axes, suits)) return std::nullopt;
  WinogradTiling tiling{choose_transforms(direct, *direct.conv)};
  if (!is_faster(tiling, direct, *direct.conv, target)) return std::nullopt;

  for (TileTransform& transform : tiling.transforms) transform.group_tiles = transform.tiles();
  const auto& [a, b, c] = tiling.transforms;
  if (c.channels < a.tiles() || !group_by_channels(tiling, target, threads)) group_by_tiles(tiling, threads);
  tiling.gemm = {.batch = spectrum_points,
                 .m = c.group_tiles,
                 .n = c.group_channels,
                 .k = c.is_of_filters() ? a.group_tiles : a.channels,
                 .a_transposed = c.is_of_filters(),
                 .b_transposed = direct.b_transposed,
                 .gap_rows = TileTransform::gap_rows};
  return tiling;
}

}  // namespace fulltilt::cpu
