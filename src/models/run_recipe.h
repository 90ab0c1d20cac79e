// The batch size and the length of a run, for a model whose optimizer Fulltilt chose.
#pragma once

#include <cstdint>
#include <optional>

namespace fulltilt {

struct RunRecipe {
  std::optional<int64_t> batch_size{};
  /// The length of a run that is given none, and has nothing to tell when it has stopped improving.
  int64_t usual_epochs = 10;

  // The rest is for a run that goes on until it stops improving. Its rate is steady, in place of the model's schedule.

  int64_t warmup_steps = 0;
  /// See `Optimizer::averaging`.
  double averaging = 0;
  /// A plateau lasts about so many steps, but from `least_patience` to `most_patience` epochs.
  int64_t patience_steps = 1000;
  int64_t least_patience = 2;
  int64_t most_patience = 10;
  /// See `ConvergenceOptions`.
  int64_t rate_drops = 0;
  double tolerance = 1e-3;
};

}  // namespace fulltilt
