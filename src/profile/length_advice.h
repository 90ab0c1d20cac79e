// Advice on how long to train, from a run's learning curves.
#pragma once

#include <map>

#include "fulltilt/plan.h"

namespace fulltilt {

struct LearningHistory {
  /// Each metric's values by epoch, from 1.
  std::map<std::string, std::map<int64_t, double>> metrics{};
  /// The epoch whose weights a callback restored.
  std::optional<int64_t> kept_epoch{};
  /// Whether the run had no length, and went on until it stopped improving.
  bool stops_by_itself = false;
};

/// "still-improving" or "overfitting", if the validation loss of the one run shows it, or that of most of the folds.
/// `names_flags` is whether the remedy may name the command's flags.
std::optional<Advice> advise_on_length(const std::vector<LearningHistory>& runs, bool names_flags);

}  // namespace fulltilt
