// The host's loop: launch some steps, collect their results, call what is due, and again.
#pragma once

#include "train/callbacks/callback_schedule.h"
#include "train/divergence_guard.h"
#include "train/profiler.h"
#include "train/time_budget.h"

namespace fulltilt {

/// What the loop drives and reports to. It owns none of them.
struct LoopCollaborators {
  PlannedRunners& runners;
  RunProgress& run;
  const CallbackSchedule& callbacks;
  RunRecorder& recorder;
  DivergenceGuard& guard;
  Profiler& profiler;
  TimeBudget& budget;
  RankGroup ranks;
};

enum class LoopEnd : uint8_t { finished, interrupted, out_of_time };

/// Trains until the run has all its epochs or steps, or is stopped, interrupted or out of time.
LoopEnd run_fit_loop(const LoopCollaborators& collaborators, const FitOptions& options);

}  // namespace fulltilt
