// Whether a metric should rise or fall.
#pragma once

#include <algorithm>
#include <string_view>

#include "fulltilt/callbacks.h"

namespace fulltilt {

/// The goal that the end of a metric's name implies, or `Goal::by_name` if it implies none.
inline Goal goal_of(std::string_view name) {
  const auto ends_with_any = [&](std::initializer_list<const char*> endings) {
    return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
  };
  if (ends_with_any({"accuracy", "acc", "auc", "AUC", "precision", "recall", "_score", "f1", "io_u", "similarity",
                     "true_positives", "true_negatives", "kappa", "qwk", "mcc"}))
    return Goal::maximize;
  if (ends_with_any({"loss", "error", "crossentropy", "mse", "mae", "bce", "mape", "msle", "hinge", "huber", "log_cosh",
                     "divergence", "kld", "poisson", "dice", "false_positives", "false_negatives"}))
    return Goal::minimize;
  return Goal::by_name;
}

}  // namespace fulltilt
