// Following a metric from epoch to epoch.
#pragma once

#include <cmath>

#include "core/check.h"
#include "profile/metric_goal.h"

namespace fulltilt {

/// Tracks the best value of a metric. It keeps that value in a callback's state, so that it survives a resume.
class BestMetric {
 public:
  BestMetric(const Monitor& monitor, double min_delta) : name_(monitor.name), min_delta_(std::abs(min_delta)) {
    const Goal goal = monitor.goal == Goal::by_name ? goal_of(name_) : monitor.goal;
    if (goal == Goal::by_name) fail("the name '{}' does not say whether that metric should rise or fall", name_);
    sign_ = goal == Goal::maximize ? -1 : 1;
  }

  const std::string& name() const { return name_; }

  /// Whether the metric is now the best so far. If so, the value is remembered.
  bool improved(const Logs& logs, CallbackState& state) const {
    if (!logs.contains(name_)) {
      std::string names;
      for (const auto& entry : logs) names += " " + entry.first;
      fail("there is no metric '{}' to monitor{}; there are:{}", name_,
           name_.starts_with("val_") && !logs.contains("val_loss") ? " without validation data" : "", names);
    }
    const double value = sign_ * logs.at(name_);
    double& best = state.numbers.try_emplace("best", INFINITY).first->second;
    const bool is_better = value < best - min_delta_;
    if (is_better) best = value;
    return is_better;
  }

 private:
  std::string name_;
  double min_delta_;
  double sign_;
};

}  // namespace fulltilt
