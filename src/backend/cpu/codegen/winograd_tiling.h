// Which convolutions are computed by Winograd's method, and how their tiles are cut into groups.
#pragma once

#include "backend/cpu/codegen/target.h"
#include "backend/cpu/lowering/kernel.h"

namespace fulltilt::cpu {

/// The spectra of C are the products of those of A and of B, which are the operands of `Gemm`. One of the three is
/// transformed whole. The two others are transformed a group at a time, so that their spectra stay in a cache.
struct WinogradTiling {
  /// Of A, B and C.
  std::array<TileTransform, 3> transforms;
  /// The index of the one that is whole.
  size_t whole = 0;
  /// The product for one group.
  Gemm gemm{};
  int64_t groups = 1;
  /// Whether each thread takes whole groups. Otherwise the threads share each stage of each group.
  bool has_private_groups = false;
};

/// Nothing unless `direct` is a 3x3 convolution, or a gradient of one, that this makes faster. The number of threads
/// changes neither that nor the order of any sum.
std::optional<WinogradTiling> tile_winograd(const Gemm& direct, const Target& target, int threads);

/// A rough cost of transforming one tile.
int64_t tile_cycles(const TileTransform& transform, const Target& target);

}  // namespace fulltilt::cpu
