#include "profile/timeline.h"

#include <utility>

#include "core/check.h"

namespace fulltilt {
namespace {

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

}  // namespace

std::string_view name(Activity activity) {
  switch (activity) {
    case Activity::compile: return "compile";
    case Activity::input: return "input";
    case Activity::transfer: return "transfer";
    case Activity::execution: return "execution";
    case Activity::callbacks: return "callbacks";
    case Activity::checkpoint: return "checkpoint";
    case Activity::validation: return "validation";
  }
  fault("unknown activity");
}

Timeline::Span::Span(Timeline& timeline, Activity activity)
    : timeline_(timeline), activity_(activity), outer_(std::exchange(timeline.innermost_, this)) {
  if (activity == Activity::validation) ++timeline.validations_;
}

Timeline::Span::~Span() {
  const double seconds = seconds_between(start_, Clock::now());
  const bool validates = timeline_.validations_ > 0 && activity_ != Activity::compile;
  timeline_.totals_[static_cast<size_t>(validates ? Activity::validation : activity_)] += seconds - inner_seconds_;
  if (activity_ == Activity::validation) --timeline_.validations_;
  if (outer_ != nullptr) outer_->inner_seconds_ += seconds;
  timeline_.innermost_ = outer_;
  timeline_.keep(activity_, start_, seconds, 0);
}

void Timeline::add_execution(Clock::time_point start, Clock::time_point end, int64_t steps) {
  const double seconds = seconds_between(start, end);
  if (validations_ == 0) totals_[static_cast<size_t>(Activity::execution)] += seconds;
  keep(Activity::execution, start, seconds, steps);
}

void Timeline::keep(Activity activity, Clock::time_point start, double seconds, int64_t steps) {
  constexpr double least_visible_seconds = 2e-6;
  constexpr double long_seconds = 0.1;
  const bool has_room = events_.size() < (seconds < long_seconds ? 1 : 2) * most_short_events;
  if (keeps_events_ && has_room && (steps > 0 || seconds >= least_visible_seconds))
    events_.push_back({activity, seconds_between(start_, start), seconds, steps});
}

}  // namespace fulltilt
