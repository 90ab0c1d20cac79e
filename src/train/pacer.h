// Choosing how many steps an execution takes.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/integers.h"
#include "step/execution_limits.h"

namespace fulltilt {

class Pacer {
 public:
  /// `setting` is a number of steps or `automatic`. With `longest_seconds`, a number is only an upper bound.
  explicit Pacer(int64_t setting, std::optional<double> longest_seconds = {})
      : setting_(setting),
        longest_seconds_(longest_seconds.value_or(INFINITY)),
        wanted_seconds_(setting == automatic ? std::min(automatic_seconds, longest_seconds_) : longest_seconds),
        steps_(wanted_seconds_ ? 1 : setting) {}

  int64_t steps() const { return steps_; }
  int64_t most_steps() const { return most_steps_for(setting_); }

  /// Aims at longer executions. A stream of large batches needs them: its block is uploaded whole, however little of it
  /// an execution uses.
  void lengthen() {
    if (setting_ == automatic) wanted_seconds_ = std::min(lengthened_seconds, longest_seconds_);
  }

  /// Automatic executions will take a multiple of this many steps, unless that makes them too long.
  void prefer_multiples_of(int64_t steps) {
    if (setting_ == automatic) multiple_ = steps;
  }

  /// Adjusts the length after an execution. `capacity` is the most steps that its program could have taken.
  void observe(int64_t steps, double seconds, int64_t capacity) {
    if (!wanted_seconds_) return;
    // An execution that something else cut short overstates the cost of a step.
    if (steps < steps_ && seconds < *wanted_seconds_) return;
    const double step_seconds = std::max(seconds, 1e-9) / static_cast<double>(steps);
    const int64_t most = std::min(std::max(capacity, steps_), most_steps());
    const auto limit = static_cast<double>(std::min(growth * steps_, most));
    steps_ = static_cast<int64_t>(std::clamp(*wanted_seconds_ / step_seconds, 1.0, limit));
    // This rounds up: steps that are launched singly can be so slow that one multiple would never seem to fit.
    const double multiple_seconds = step_seconds * static_cast<double>(multiple_);
    if (multiple_ <= most && multiple_seconds <= std::min(longest_multiple_seconds, longest_seconds_))
      steps_ = std::min(round_up(steps_, multiple_), most - (most % multiple_));
  }

 private:
  // Long enough that a launch of half a millisecond costs 1%, and short enough that progress and Ctrl-C feel prompt.
  static constexpr double automatic_seconds = 0.05;
  static constexpr double lengthened_seconds = 0.2;
  static constexpr double longest_multiple_seconds = 0.8;
  static constexpr int64_t growth = 8;

  int64_t setting_;
  double longest_seconds_;
  std::optional<double> wanted_seconds_;
  int64_t steps_;
  int64_t multiple_ = 1;
};

}  // namespace fulltilt
