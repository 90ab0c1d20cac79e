// Choosing how many steps an execution takes.
#pragma once

#include <algorithm>
#include <cstddef>

#include "fulltilt/device.h"

namespace fulltilt {

inline constexpr int64_t most_steps_per_execution = int64_t{1} << 20;
/// What an automatic choice may spend on one execution's streamed input, and again on its results.
inline constexpr size_t staging_bytes = size_t{16} << 20;

class Pacer {
 public:
  /// `setting` may be `automatic`.
  explicit Pacer(int64_t setting) : setting_(setting), steps_(std::max<int64_t>(setting, 1)) {}

  int64_t steps() const { return steps_; }
  int64_t most_steps() const { return setting_ == automatic ? most_automatic : setting_; }

  /// `capacity` is the most steps that this execution's program could have taken.
  void observe(int64_t steps, double seconds, int64_t capacity) {
    if (setting_ != automatic) return;
    // An execution that something else cut short overstates the cost of a step.
    if (steps < steps_ && seconds < wanted_seconds) return;
    const double fitting = wanted_seconds * static_cast<double>(steps) / std::max(seconds, 1e-9);
    const auto limit = static_cast<double>(std::min(growth * steps_, std::max(capacity, steps_)));
    steps_ = static_cast<int64_t>(std::clamp(fitting, 1.0, limit));
  }

 private:
  // Long enough that a launch of half a millisecond costs 1%, and short enough that progress and Ctrl-C feel prompt.
  static constexpr double wanted_seconds = 0.05;
  static constexpr int64_t most_automatic = 4096;
  static constexpr int64_t growth = 8;

  int64_t setting_;
  int64_t steps_;
};

}  // namespace fulltilt
