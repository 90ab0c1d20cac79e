#include "backend/cpu/codegen/depthwise_tiling.h"

#include <algorithm>
#include <bit>

#include "backend/cpu/codegen/tiling.h"
#include "core/integers.h"

namespace fulltilt::cpu {
namespace {

TileRun run_of_one(const Depthwise& depthwise, const DepthwiseTiling& tiling, int64_t tile) {
  const WindowAxis& axis = depthwise.spec.axes[1];
  const int64_t first = tile * tiling.width;
  TileRun run{tile, std::min(tiling.width, depthwise.swept()[2] - first), {}};
  const int64_t columns = depthwise.source()[2];
  for (int64_t pixel = 0; pixel < run.width; ++pixel) {
    for (int64_t cell = 0; cell < axis.size; ++cell) {
      int64_t column = axis.input_position(first + pixel, cell);
      if (depthwise.op == Op::ConvInputGrad) {
        const int64_t strided = first + pixel - axis.input_position(0, cell);
        column = strided % axis.stride == 0 ? strided / axis.stride : -1;
      }
      if (column >= 0 && column < columns) run.taps.push_back({column - (tile * tiling.source_step), pixel, cell});
    }
  }
  std::ranges::sort(run.taps);
  return run;
}

void cut_rows(DepthwiseTiling& tiling, const Depthwise& depthwise, const Target& target) {
  const WindowAxis& axis = depthwise.spec.axes[1];
  const int64_t columns = depthwise.swept()[2];
  // Beside the tile, the registers hold a row of the window and a pixel of the source.
  const int64_t widest = std::clamp<int64_t>(target.registers - axis.size - 2, 6, 14);
  // In the input's gradient, the taps repeat with the stride.
  const int64_t period = depthwise.op == Op::ConvInputGrad ? axis.stride : 1;
  tiling.width = round_up(even_part(columns, widest), period);
  tiling.source_step = depthwise.op == Op::ConvInputGrad ? tiling.width / axis.stride : tiling.width * axis.stride;
  tiling.row_tiles = ceil_div(columns, tiling.width);
  for (int64_t tile = 0; tile < tiling.row_tiles; ++tile) {
    TileRun run = run_of_one(depthwise, tiling, tile);
    if (tile > 0 && tiling.runs.back().width == run.width && tiling.runs.back().taps == run.taps)
      tiling.runs.pop_back();
    tiling.runs.push_back(std::move(run));
  }
}

}  // namespace

DepthwiseTiling tile_depthwise(const Kernel& kernel, const Depthwise& depthwise, const Target& target) {
  DepthwiseTiling tiling;
  const int64_t channels = depthwise.channels();
  tiling.lanes = std::min(target.lanes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(channels))));
  tiling.panel_vectors = tiling.vectors = ceil_div(channels, tiling.lanes);
  cut_rows(tiling, depthwise, target);
  const Shape swept = depthwise.swept();
  tiling.tiles = swept[0] * swept[1] * tiling.row_tiles;

  // Partial sums are written and read again, so a chunk has many pixels for each of them. But long sums round more.
  const bool sums_taps = depthwise.op == Op::ConvKernelGrad;
  const int64_t fewest_tiles = ceil_div(8 * (sums_taps ? depthwise.taps() : 2), tiling.width);
  const int64_t most_tiles = std::max<int64_t>(fewest_tiles, 1024 / tiling.width);
  tiling.chunk_tiles = std::clamp(tiling.tiles / wanted_tasks, fewest_tiles, most_tiles);
  tiling.chunks = ceil_div(tiling.tiles, tiling.chunk_tiles);
  if (sums_taps) {
    constexpr int64_t fewest_vectors = 8;
    tiling.panel_vectors =
        even_part(tiling.vectors, std::max(fewest_vectors, tiling.vectors * tiling.chunks / wanted_tasks));
    tiling.panels = ceil_div(tiling.vectors, tiling.panel_vectors);
  }
  const int64_t padded = tiling.panel_vectors * tiling.lanes;
  tiling.sums_size = (sums_taps ? depthwise.taps() : reduction_count(kernel)) * padded;
  tiling.scratch_size = tiling.sums_size + (sums_taps ? 0 : tiling.width * padded);
  tiling.tasks = tiling.chunks * tiling.panels;
  tiling.cycles = tiling.tiles * tiling.width * tiling.vectors * (depthwise.taps() + kernel.cycles());
  return tiling;
}

}  // namespace fulltilt::cpu
