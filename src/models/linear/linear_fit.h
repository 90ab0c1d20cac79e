// Logistic and ridge regression on the host, with the strength of the penalty chosen by cross-validation.
#pragma once

#include <functional>
#include <optional>

#include "fulltilt/array.h"

namespace fulltilt {

/// The cross-entropy of a softmax or of a sigmoid for each output, or half the squared error.
enum class LinearLoss : uint8_t { softmax, sigmoid, squared };

struct LinearProblem {
  LinearLoss loss;
  /// Both are float32 matrices with a row for each example. A class is a one-hot row.
  Array features;
  Array targets;
  /// One for each example. Only their ratios matter.
  std::vector<double> weights;
  /// The fold of each example, from 0 to `linear_folds` - 1, or -1 if it must not be held out.
  std::vector<int32_t> folds;
  /// Whether the penalty is lessened only to tell classes apart better, and not to be surer of them. A head that is
  /// sure of every example would leave the layers below it nothing to learn.
  bool stays_modest = false;
};

inline constexpr int32_t linear_folds = 5;

struct LinearFit {
  /// As a Dense layer has them.
  Array kernel;
  Array bias;
  /// scikit-learn's C, or 1 / alpha, for the features once they are centred and have a mean squared length of 1.
  double inverse_penalty = 0;
};

/// How many examples are worth fitting to. With no more than these, a fit takes at most about 10^12 operations and
/// 1 GiB, unless the kernel itself is huge.
int64_t most_linear_examples(int64_t features, int64_t outputs);

/// Returns nothing if `is_interrupted`, which it asks between steps, says so. It uses one thread, so that the result
/// does not depend on their number.
std::optional<LinearFit> fit_linear(const LinearProblem& problem, const std::function<bool()>& is_interrupted = {});

}  // namespace fulltilt
