#include "plan/fitter.h"

#include "core/shares.h"

namespace fulltilt {

const Usage& Fitter::measured(const Choice& choice) {
  const auto known = measured_.find(choice);
  return (known != measured_.end() ? known : measured_.emplace(choice, measure_(choice)).first)->second;
}

const Usage& Fitter::usage(const Choice& choice) {
  if (!compile_) return measured(choice);
  if (const auto known = compiled_.find(choice); known != compiled_.end()) return known->second;
  const auto guess = static_cast<double>(measured(choice).peak());
  const Usage& usage = compiled_.emplace(choice, compile_(choice)).first->second;
  if (!usage.is_estimate) correction_ = static_cast<double>(usage.peak()) / guess;
  if (!usage.complaint.empty() && constraints_.limit)
    correction_ = std::max(correction_, 1.03 * static_cast<double>(*constraints_.limit) / guess);
  return usage;
}

bool Fitter::fits(const Choice& choice) {
  const Usage& own = usage(choice);
  return own.complaint.empty() && own.peak() <= constraints_.limit.value_or(UINT64_MAX);
}

uint64_t Fitter::likely_peak(const Choice& choice) {
  return static_cast<uint64_t>(correction_ * static_cast<double>(measured(choice).peak()));
}

std::vector<int64_t> Fitter::more_turns(const Choice& choice) const {
  const int64_t share = share_size(choice.batch_size, constraints_.replicas);
  std::vector<int64_t> counts;
  // A turn's size is best a power of two, or a TPU pads it.
  for (int64_t turns = 2 * choice.remedies.turns; turns < share; turns *= 2) counts.push_back(turns);
  if (choice.remedies.turns < share) counts.push_back(share);
  return counts;
}

Choice Fitter::remedied(const Choice& choice) {
  const Choice aided = with_enough_remedies(choice);
  if (aided.remedies.thrift == choice.remedies.thrift) return aided;
  // Computing again costs time, so it is dropped if it saved little and a later remedy has made up for that.
  Choice plainer = aided;
  plainer.remedies.thrift = choice.remedies.thrift;
  const bool saves_little = measured(plainer).peak() < measured(aided).peak() + (measured(aided).peak() / 10);
  return saves_little && is_likely_to_fit(plainer) && fits(plainer) ? plainer : aided;
}

Choice Fitter::with_enough_remedies(Choice choice) {
  if (fits(choice)) return choice;
  // Takes a remedy on if it helps, and says whether that is enough.
  const auto tries = [&]<class Value>(Value Remedies::* remedy, Value value) {
    Choice next = choice;
    next.remedies.*remedy = value;
    const uint64_t before = measured(choice).peak();
    const uint64_t after = measured(next).peak();
    if (after >= before) return false;
    const bool is_enough = is_likely_to_fit(next) && fits(next);
    if (is_enough || after < before - (before / 100)) choice = next;
    return is_enough;
  };
  for (const uint64_t bytes : {16 << 20, 1 << 20, 0}) {
    if (bytes < choice.remedies.staging_limit && tries(&Remedies::staging_limit, bytes)) return choice;
  }
  // Each try costs a trace, so one that cannot save enough is passed over.
  const Usage& plain = measured(choice);
  const double excess =
      static_cast<double>(plain.peak()) - (static_cast<double>(constraints_.limit.value_or(UINT64_MAX)) / correction_);
  const double least_thrift = std::min(excess / static_cast<double>(plain.activations + plain.padding + 1), 1.0);
  for (const double thrift : {0.25, 0.5, 0.75, 0.9, 1.0}) {
    if (thrift >= least_thrift && thrift > choice.remedies.thrift && tries(&Remedies::thrift, thrift)) return choice;
  }
  if (constraints_.may_shard && tries(&Remedies::shards_optimizer, true)) return choice;
  if (measured(choice).has_batch_statistics) return choice;
  for (const int64_t turns : more_turns(choice)) {
    if (tries(&Remedies::turns, turns)) break;
  }
  return choice;
}

Choice Fitter::accumulated(const Choice& choice) {
  Choice best = choice;
  for (const int64_t turns : more_turns(choice)) {
    if (is_likely_to_fit(best)) break;
    Choice next = choice;
    next.remedies.turns = turns;
    if (turn_size(next, constraints_.replicas) > 1 && measured(next).peak() < measured(best).peak()) best = next;
  }
  return best;
}

std::optional<int64_t> Fitter::largest_likely(Choice choice, const std::vector<int64_t>& sizes) {
  if (!constraints_.limit) return sizes.empty() ? std::nullopt : std::optional(sizes.back());
  // Memory is nearly linear in the batch, so each guess is where the line through the last two meets the limit.
  std::optional<int64_t> best;
  double guess = 0;
  std::pair<double, double> last{0, 0};
  for (auto low = sizes.begin(), high = sizes.end(); low != high;) {
    const auto tried = std::upper_bound(low + 1, high, guess) - 1;
    choice.batch_size = *tried;
    if (is_likely_to_fit(choice)) {
      best = *tried;
      low = tried + 1;
    } else {
      high = tried;
    }
    const auto size = static_cast<double>(*tried);
    const auto peak = static_cast<double>(likely_peak(choice));
    const double slope = (peak - last.second) / (size - last.first);
    guess =
        last.first == 0 || slope <= 0 ? 16 * size : size + ((static_cast<double>(*constraints_.limit) - peak) / slope);
    last = {size, peak};
  }
  return best;
}

std::optional<int64_t> Fitter::largest_fitting(Choice choice, std::vector<int64_t> sizes) {
  std::optional<int64_t> best;
  while (!sizes.empty()) {
    const std::optional<int64_t> likely = largest_likely(choice, sizes);
    if (!likely && best) break;
    const int64_t size = choice.batch_size = likely.value_or(sizes[0]);
    if (fits(choice)) {
      best = size;
      std::erase_if(sizes, [&](int64_t other) { return other <= size; });
    } else {
      // Without a limit, a refusal says nothing of how much too large it was.
      std::erase_if(sizes, [&](int64_t other) { return constraints_.limit ? other >= size : 2 * other > size; });
    }
  }
  return best;
}

std::vector<int64_t> tidy_batch_sizes(int64_t replicas, int64_t most) {
  std::vector<int64_t> sizes;
  for (int64_t share = 8; share <= std::min(most / replicas, largest_share); share += share < 128 ? 8 : 128)
    sizes.push_back(share * replicas);
  return sizes;
}

}  // namespace fulltilt
