// Software prefetching inside a GEMM's micro-kernel. A core stalls with more than about a dozen cache misses
// outstanding, so the prefetches are issued in small bursts between the steps of the K loop.
#pragma once

#include "backend/cpu/codegen/function_builder.h"

namespace fulltilt::cpu {

/// Strided rows of memory that will soon be needed, at each of several base addresses. They need not lie inside any
/// buffer.
struct PrefetchRegion {
  std::vector<llvm::Value*> starts;
  /// The axes that the rows run over, and their strides in bytes.
  Shape extents;
  Shape strides;
  int64_t row_bytes;
  /// Several runs of the micro-kernel may divide the region into `shares` parts. This run prefetches part number
  /// `share`.
  int64_t shares = 1;
  llvm::Value* share = nullptr;
  /// A condition for prefetching the region, or null to prefetch it always.
  llvm::Value* is_wanted = nullptr;
  bool is_written = false;
};

/// Spreads the prefetches of some regions over about `steps` steps along K. If the steps are too few, some cache lines
/// are skipped.
class PrefetchSchedule {
 public:
  explicit PrefetchSchedule(FunctionBuilder& ir, const std::vector<PrefetchRegion>& regions = {}, int64_t steps = 1,
                            int64_t unroll = 1);

  /// Emits a K loop over `body(0)` to `body(count - 1)`. A later loop goes on prefetching where the previous loop
  /// stopped.
  void loop(llvm::Value* count, llvm::function_ref<void(llvm::Value*)> body);
  /// For a caller with a K loop of its own, which has one turn for each `fewest_steps` of `steps`.
  void next_burst();

  /// Between two bursts.
  static constexpr int64_t fewest_steps = 8;

 private:
  struct CacheLines {
    std::vector<llvm::Value*> starts;
    /// In bytes, from each start.
    std::vector<int64_t> offsets;
    llvm::Value* is_wanted;
    bool is_written;
  };

  CacheLines own_share(const PrefetchRegion& region);
  void emit_burst(const CacheLines& lines, llvm::Value* burst);

  FunctionBuilder& ir_;
  int64_t unroll_;
  std::vector<CacheLines> lines_;
  int64_t steps_per_burst_;
  int64_t bursts_;
  llvm::AllocaInst* burst_;
};

}  // namespace fulltilt::cpu
