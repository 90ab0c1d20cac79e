// Where a run's time went, and what holds it back.
#pragma once

#include <filesystem>
#include <map>
#include <span>

#include "fulltilt/plan.h"

namespace fulltilt {

#pragma GCC visibility push(default)

struct TimeSpent {
  /// "compile", "input", "transfer", "execution", "callbacks", "checkpoint", "validation", or "launch" for the rest of
  /// the training loop.
  std::string activity;
  double seconds = 0;
};

/// A layer's time in one step. A fused kernel counts for the first layer in it.
struct LayerTime {
  std::string layer;
  double forward_seconds = 0;
  double backward_seconds = 0;
  double update_seconds = 0;

  double seconds() const { return forward_seconds + backward_seconds + update_seconds; }
};

/// The profile of one call of `fit`.
struct Profile {
  /// What the host does while the device executes is not counted, so no moment counts twice.
  std::vector<TimeSpent> time{};
  /// The rate of all replicas together, over the training loop's wall time.
  double flops_per_second = 0;
  std::optional<double> peak_flops_per_second{};
  /// Filled only with `FitOptions::profile`, with the slowest layer first.
  std::vector<LayerTime> layers{};
  /// An accelerator's program cannot be timed from inside, so there a step's time is shared out by the roofline.
  bool layers_are_estimated = false;
  /// The advice, with the largest gain first. `train_on_files` adds its advice about the model at the end.
  std::vector<Advice> advice{};
};

/// Writes `report.html` from what a run's folder holds, whether or not the run has ended, and returns its path.
std::filesystem::path write_report(const std::filesystem::path& run);

/// A metric's name, and its value after each epoch that has one. Epochs count from 1.
using EpochValues = std::pair<std::string, std::map<int64_t, double>>;

/// A run's curves and advice, as HTML to put inside another page. Its styles apply to nothing else there.
std::string history_html(const std::vector<EpochValues>& metrics, std::span<const float> step_losses,
                         const std::vector<Advice>& advice, const std::string& notice = {});

#pragma GCC visibility pop

}  // namespace fulltilt
