#include "train/time_budget.h"

#include <algorithm>

namespace fulltilt {

TimeBudget::TimeBudget(const FitOptions& options, const RunProgress& run, const RunRecorder& recorder,
                       const ProgramCache& programs)
    : options_(options),
      run_(run),
      recorder_(recorder),
      programs_(programs),
      earlier_compile_seconds_(programs.compile_seconds()) {}

void TimeBudget::note_execution() {
  const double now = run_.progress().seconds;
  longest_execution_ = std::max(longest_execution_, now - clock_.value_or(run_.at_start().progress.seconds));
  clock_ = now;
  if (run_.progress().executions == run_.at_start().progress.executions + 2) warm_ = run_.progress();
}

void TimeBudget::begin_end_of_epoch() { ending_.emplace(); }

void TimeBudget::finish_end_of_epoch() {
  longest_end_of_epoch_ = std::max(longest_end_of_epoch_.value_or(0), ending_.value().seconds());
  ending_.reset();
  clock_ = run_.progress().seconds;
}

/// A forward pass takes about a third of a training step. Half leaves room for error.
double TimeBudget::estimated_validation_seconds() const {
  const Progress& now = run_.progress();
  // A shorter stretch is mostly noise, which a long validation would multiply.
  constexpr double least_seconds = 1;
  if (!options_.validation || !warm_ || now.steps == warm_->steps || now.seconds - warm_->seconds < least_seconds)
    return 0;
  const Dataset& validation = *options_.validation;
  const double seconds = (now.seconds - warm_->seconds) / 2;
  const std::optional<int64_t> limit = options_.validation_options.steps;
  if (!limit && !validation.is_stream())
    return seconds * static_cast<double>(validation.count()) / static_cast<double>(now.examples - warm_->examples);
  const int64_t steps = limit.value_or(validation.expected_batches().value_or(0));
  return seconds * static_cast<double>(steps) / static_cast<double>(now.steps - warm_->steps);
}

double TimeBudget::end_of_epoch_seconds() const {
  return longest_end_of_epoch_ ? *longest_end_of_epoch_ : estimated_validation_seconds();
}

bool TimeBudget::is_used_up() const {
  if (!options_.time_limit) return false;
  const TimeLimit& limit = *options_.time_limit;
  // One execution may be in flight, and another is launched before the next look at the clock.
  double needed = 2 * longest_execution_;
  // An earlier checkpoint may still be on its way. Then come the last one and the model.
  needed += 3 * recorder_.checkpoint_seconds();
  // Within an epoch's end, the room for it has been kept already.
  if (!ending_) needed += static_cast<double>(1 + limit.later_passes) * end_of_epoch_seconds();
  // The first epoch's short last batch may have yet to be compiled.
  if (!ending_ && !longest_end_of_epoch_) needed += programs_.compile_seconds() - earlier_compile_seconds_;
  // For the report, and for all that takes longer than it did before.
  needed = (1.25 * needed) + std::min(0.01 * limit.seconds, 60.0);
  return std::chrono::duration<double>(Clock::now() - limit.start).count() + needed >= limit.seconds;
}

}  // namespace fulltilt
