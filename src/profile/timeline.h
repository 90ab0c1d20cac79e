// What the host and the device did during a run, and when.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "core/stopwatch.h"

namespace fulltilt {

enum class Activity : uint8_t { compile, input, transfer, execution, callbacks, checkpoint, validation };
inline constexpr size_t activity_count = static_cast<size_t>(Activity::validation) + 1;
std::string_view name(Activity activity);

/// An execution is the device's. The others are the host's, and lie apart or one inside another.
struct TimelineEvent {
  Activity activity;
  /// In seconds since the timeline began.
  double start;
  double seconds;
  /// Of an execution.
  int64_t steps = 0;
};

class Timeline {
 public:
  /// Beyond so many, events still count in the totals, but only long ones are kept.
  static constexpr size_t most_short_events = 50'000;

  /// The host's activity for its lifetime.
  class Span {
   public:
    Span(Timeline& timeline, Activity activity);
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span();

   private:
    friend Timeline;
    Timeline& timeline_;
    Activity activity_;
    Span* outer_;
    Clock::time_point start_ = Clock::now();
    /// What the spans inside it have counted.
    double inner_seconds_ = 0;
  };

  /// Without events it has the totals alone, and does not grow.
  explicit Timeline(bool keeps_events = true) : keeps_events_(keeps_events) {}

  void add_execution(Clock::time_point start, Clock::time_point end, int64_t steps);

  /// Each moment of the host's counts once. All of a validation but its compilation counts as that.
  double seconds(Activity activity) const { return totals_.at(static_cast<size_t>(activity)); }
  /// In the order in which they ended.
  const std::vector<TimelineEvent>& events() const { return events_; }

 private:
  void keep(Activity activity, Clock::time_point start, double seconds, int64_t steps);

  bool keeps_events_;
  Clock::time_point start_ = Clock::now();
  std::array<double, activity_count> totals_{};
  std::vector<TimelineEvent> events_;
  Span* innermost_ = nullptr;
  int validations_ = 0;
};

}  // namespace fulltilt
