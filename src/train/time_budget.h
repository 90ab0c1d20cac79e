// Deciding when a run must stop in order to have saved everything within its time limit.
#pragma once

#include "train/run_recorder.h"

namespace fulltilt {

/// It times the loop's parts, and keeps room for the longest that each has taken.
class TimeBudget {
 public:
  TimeBudget(const FitOptions& options, const RunProgress& run, const RunRecorder& recorder,
             const ProgramCache& programs);

  /// Called as each execution is collected.
  void note_execution();
  /// These two surround an epoch's validation, its last callbacks and its checkpoint.
  void begin_end_of_epoch();
  void finish_end_of_epoch();

  /// Whether the run must stop now. Without a limit, never.
  bool is_used_up() const;

 private:
  double end_of_epoch_seconds() const;
  double estimated_validation_seconds() const;

  const FitOptions& options_;
  const RunProgress& run_;
  const RunRecorder& recorder_;
  const ProgramCache& programs_;
  double earlier_compile_seconds_;
  /// The run's clock, as of the latest execution.
  std::optional<double> clock_;
  double longest_execution_ = 0;
  /// The progress after the first executions, whose cold caches and single steps say little of the speed.
  std::optional<Progress> warm_;
  std::optional<double> longest_end_of_epoch_;
  /// Empty except during the end of an epoch.
  std::optional<Stopwatch> ending_;
};

}  // namespace fulltilt
