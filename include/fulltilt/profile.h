// Where a run's time went, and what holds it back.
#pragma once

#include <filesystem>

#include "fulltilt/plan.h"

namespace fulltilt {

struct TimeSpent {
  /// "compile", "input", "transfer", "execution", "callbacks", "checkpoint", "validation", or "launch" for the rest of
  /// the training loop.
  std::string activity;
  double seconds = 0;
};

/// In one step. Work that is fused counts for the first layer in it.
struct LayerTime {
  std::string layer;
  double forward_seconds = 0;
  double backward_seconds = 0;
  double update_seconds = 0;

  double seconds() const { return forward_seconds + backward_seconds + update_seconds; }
};

/// Of one call of `fit`.
struct Profile {
  /// What the host does while the device executes is not counted, so no moment counts twice.
  std::vector<TimeSpent> time{};
  /// Over the training loop's wall time, and all replicas.
  double flops_per_second = 0;
  std::optional<double> peak_flops_per_second{};
  /// With `FitOptions::profile`. The slowest first.
  std::vector<LayerTime> layers{};
  /// An accelerator's program cannot be timed from inside, so there a step's time is shared out by the roofline.
  bool layers_are_estimated = false;
  /// The largest gain first.
  std::vector<Advice> advice{};
};

/// Writes `report.html` from what a run's folder holds, whether or not the run has ended, and returns its path.
std::filesystem::path write_report(const std::filesystem::path& run);

}  // namespace fulltilt
