// Keeping time through a call of `fit`, and making its profile of that.
#pragma once

#include "train/planner.h"

namespace fulltilt {

/// The engine's timeline for as long as it lives.
class Profiler {
 public:
  Profiler(Engine& engine, const Dataset& data, const FitOptions& options);
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;
  ~Profiler();

  const Timeline& timeline() const { return timeline_; }
  /// Executions count towards the layers' times, if those were asked for, only while this is on.
  void time_layers(bool is_on);
  /// Of what was done between the two.
  Profile profile(const PlannedRun& planned, const Progress& start, const Progress& end) const;

 private:
  Timing timing(const Progress& start, const Progress& end) const;
  void add_layers(const Situation& situation, const Timing& timing, Profile& profile) const;

  Engine& engine_;
  const Dataset& data_;
  const FitOptions& options_;
  Timeline timeline_;
  LayerTimes layer_times_;
};

}  // namespace fulltilt
