// The memory planner, which searches for a batch size and remedies with which a run fits.
#pragma once

#include <functional>

#include "cost/usage.h"

namespace fulltilt {

struct Constraints {
  std::optional<uint64_t> limit{};
  int64_t replicas = 1;
  bool may_shard = false;
  /// False for a stream, which brings its own batches.
  bool may_change_batch = true;
  /// The 16-bit precision to suggest when a run does not fit.
  Precision half_precision = Precision::bfloat16;
  /// The share of the weights' bytes that is fixed and in float32, and so would be halved by that precision.
  double narrowable_share = 0;
};

class MemoryPlanner {
 public:
  using UsageFunction = std::function<Usage(const ExecutionConfig&)>;

  /// `estimator` gives a quick estimate. The optional `compiler` asks the device's own compiler, which is slow and
  /// overrules the estimate. Both are called at most once for each config.
  MemoryPlanner(const Constraints& constraints, UsageFunction estimator, UsageFunction compiler = {})
      : constraints_(constraints), estimator_(std::move(estimator)), compiler_(std::move(compiler)) {}

  const Constraints& constraints() const { return constraints_; }
  /// `estimated` returns the quick estimate. `usage` and `fits` go by the device's compiler, if there is one.
  const Usage& estimated(const ExecutionConfig& config);
  const Usage& usage(const ExecutionConfig& config);
  bool fits(const ExecutionConfig& config);
  /// The estimated peak, scaled by the latest ratio of a compiled peak to its estimate. This compiles nothing.
  uint64_t likely_peak(const ExecutionConfig& config);
  bool is_likely_to_fit(const ExecutionConfig& config) {
    return likely_peak(config) <= constraints_.limit.value_or(UINT64_MAX);
  }

  /// Adds remedies in order until the config fits, or until none is left that helps. It never adds microbatches to a
  /// step that has batch statistics, because they would change the result.
  ExecutionConfig remedied(const ExecutionConfig& config);
  /// `config` with the fewest microbatches that are likely to fit, or else with the number that takes the least memory.
  /// It never shrinks a microbatch to a single example.
  ExecutionConfig accumulated(const ExecutionConfig& config);
  /// The largest of the ascending batch `sizes` that fits according to `likely_peak`.
  std::optional<int64_t> largest_likely(ExecutionConfig config, const std::vector<int64_t>& sizes);
  /// The largest of the ascending batch `sizes` that fits according to `fits`, which may compile.
  std::optional<int64_t> largest_fitting(ExecutionConfig config, std::vector<int64_t> sizes);

 private:
  std::vector<int64_t> more_microbatches(const ExecutionConfig& config) const;
  ExecutionConfig with_enough_remedies(ExecutionConfig config);

  Constraints constraints_;
  UsageFunction estimator_;
  UsageFunction compiler_;
  std::map<ExecutionConfig, Usage> estimated_;
  std::map<ExecutionConfig, Usage> compiled_;
  double correction_ = 1;
};

/// The largest batch per replica that is chosen automatically. No device gains from a larger one.
inline constexpr int64_t largest_share = 1 << 16;

/// The candidate batch sizes up to `most`, ascending. Per replica they are multiples of 8 up to 128, and then of 128.
std::vector<int64_t> candidate_batch_sizes(int64_t replicas, int64_t most);

}  // namespace fulltilt
