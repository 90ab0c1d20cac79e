#include "plan/memory_planner.h"

#include "core/shares.h"

namespace fulltilt {

const Usage& MemoryPlanner::estimated(const ExecutionConfig& config) {
  const auto known = estimated_.find(config);
  return (known != estimated_.end() ? known : estimated_.emplace(config, estimator_(config)).first)->second;
}

const Usage& MemoryPlanner::usage(const ExecutionConfig& config) {
  if (!compiler_) return estimated(config);
  if (const auto known = compiled_.find(config); known != compiled_.end()) return known->second;
  const auto guess = static_cast<double>(estimated(config).peak());
  const Usage& usage = compiled_.emplace(config, compiler_(config)).first->second;
  if (!usage.is_estimate) correction_ = static_cast<double>(usage.peak()) / guess;
  if (!usage.compiler_error.empty() && constraints_.limit)
    correction_ = std::max(correction_, 1.03 * static_cast<double>(*constraints_.limit) / guess);
  return usage;
}

bool MemoryPlanner::fits(const ExecutionConfig& config) {
  const Usage& own = usage(config);
  return own.compiler_error.empty() && own.peak() <= constraints_.limit.value_or(UINT64_MAX);
}

uint64_t MemoryPlanner::likely_peak(const ExecutionConfig& config) {
  return static_cast<uint64_t>(correction_ * static_cast<double>(estimated(config).peak()));
}

std::vector<int64_t> MemoryPlanner::more_microbatches(const ExecutionConfig& config) const {
  const int64_t share = share_size(config.batch_size, constraints_.replicas);
  std::vector<int64_t> counts;
  // A microbatch's size is best a power of two, or a TPU pads it.
  for (int64_t microbatches = 2 * config.remedies.microbatches; microbatches < share; microbatches *= 2)
    counts.push_back(microbatches);
  if (config.remedies.microbatches < share) counts.push_back(share);
  return counts;
}

ExecutionConfig MemoryPlanner::remedied(const ExecutionConfig& config) {
  const ExecutionConfig with_remedies = with_enough_remedies(config);
  if (with_remedies.remedies.rematerialization_fraction == config.remedies.rematerialization_fraction)
    return with_remedies;
  // Rematerialisation costs time, so it is dropped if it saved little and a later remedy has made up for it.
  ExecutionConfig plainer = with_remedies;
  plainer.remedies.rematerialization_fraction = config.remedies.rematerialization_fraction;
  const bool saves_little =
      estimated(plainer).peak() < estimated(with_remedies).peak() + (estimated(with_remedies).peak() / 10);
  return saves_little && is_likely_to_fit(plainer) && fits(plainer) ? plainer : with_remedies;
}

ExecutionConfig MemoryPlanner::with_enough_remedies(ExecutionConfig config) {
  if (fits(config)) return config;
  // Adds a remedy to `config` if it helps, and returns whether the config then fits.
  const auto tries = [&]<class Value>(Value Remedies::* remedy, Value value) {
    ExecutionConfig next = config;
    next.remedies.*remedy = value;
    const uint64_t before = estimated(config).peak();
    const uint64_t after = estimated(next).peak();
    if (after >= before) return false;
    const bool is_enough = is_likely_to_fit(next) && fits(next);
    if (is_enough || after < before - (before / 100)) config = next;
    return is_enough;
  };
  for (const uint64_t bytes : {16 << 20, 1 << 20, 0}) {
    if (bytes < config.remedies.staging_limit && tries(&Remedies::staging_limit, bytes)) return config;
  }
  // Each attempt costs a trace, so fractions that cannot save enough are skipped.
  const Usage& plain = estimated(config);
  const double excess =
      static_cast<double>(plain.peak()) - (static_cast<double>(constraints_.limit.value_or(UINT64_MAX)) / correction_);
  const double least_fraction = std::min(excess / static_cast<double>(plain.activations + plain.padding + 1), 1.0);
  for (const double rematerialization_fraction : {0.25, 0.5, 0.75, 0.9, 1.0}) {
    if (rematerialization_fraction >= least_fraction &&
        rematerialization_fraction > config.remedies.rematerialization_fraction &&
        tries(&Remedies::rematerialization_fraction, rematerialization_fraction))
      return config;
  }
  if (constraints_.may_shard && tries(&Remedies::shards_optimizer, true)) return config;
  const ExecutionConfig unaccumulated = config;
  for (const int64_t microbatches : more_microbatches(config)) {
    if (estimated(config).has_batch_statistics) break;
    if (tries(&Remedies::microbatches, microbatches)) return config;
  }
  if (!constraints_.may_shard || config.remedies.shards_weights) return config;
  // Accumulation needs every weight and gradient whole, so the two are alternatives.
  ExecutionConfig sharded = unaccumulated;
  sharded.remedies.shards_weights = true;
  if (!is_likely_to_fit(sharded)) sharded.remedies.rematerialization_fraction = 1;
  return estimated(sharded).peak() < estimated(config).peak() ? sharded : config;
}

ExecutionConfig MemoryPlanner::accumulated(const ExecutionConfig& config) {
  ExecutionConfig best = config;
  for (const int64_t microbatches : more_microbatches(config)) {
    if (is_likely_to_fit(best)) break;
    ExecutionConfig next = config;
    next.remedies.microbatches = microbatches;
    if (microbatch_size(next, constraints_.replicas) > 1 && estimated(next).peak() < estimated(best).peak())
      best = next;
  }
  return best;
}

std::optional<int64_t> MemoryPlanner::largest_likely(ExecutionConfig config, const std::vector<int64_t>& sizes) {
  if (!constraints_.limit) return sizes.empty() ? std::nullopt : std::optional(sizes.back());
  // Memory is nearly linear in the batch, so each guess is where the line through the last two meets the limit.
  std::optional<int64_t> best;
  double guess = 0;
  std::pair<double, double> last{0, 0};
  for (auto low = sizes.begin(), high = sizes.end(); low != high;) {
    const auto tried = std::upper_bound(low + 1, high, guess) - 1;
    config.batch_size = *tried;
    if (is_likely_to_fit(config)) {
      best = *tried;
      low = tried + 1;
    } else {
      high = tried;
    }
    const auto size = static_cast<double>(*tried);
    const auto peak = static_cast<double>(likely_peak(config));
    const double slope = (peak - last.second) / (size - last.first);
    guess =
        last.first == 0 || slope <= 0 ? 16 * size : size + ((static_cast<double>(*constraints_.limit) - peak) / slope);
    last = {size, peak};
  }
  return best;
}

std::optional<int64_t> MemoryPlanner::largest_fitting(ExecutionConfig config, std::vector<int64_t> sizes) {
  std::optional<int64_t> best;
  while (!sizes.empty()) {
    const std::optional<int64_t> likely = largest_likely(config, sizes);
    if (!likely && best) break;
    const int64_t size = config.batch_size = likely.value_or(sizes[0]);
    if (fits(config)) {
      best = size;
      std::erase_if(sizes, [&](int64_t other) { return other <= size; });
    } else {
      // Without a known limit, a failed compilation does not say how far over it was, so the batch is halved.
      std::erase_if(sizes, [&](int64_t other) { return constraints_.limit ? other >= size : 2 * other > size; });
    }
  }
  return best;
}

std::vector<int64_t> candidate_batch_sizes(int64_t replicas, int64_t most) {
  std::vector<int64_t> sizes;
  for (int64_t share = 8; share <= std::min(most / replicas, largest_share); share += share < 128 ? 8 : 128)
    sizes.push_back(share * replicas);
  return sizes;
}

}  // namespace fulltilt
