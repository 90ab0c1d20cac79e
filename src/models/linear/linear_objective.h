// The penalised loss of a linear model, and its gradient.
#pragma once

#include "models/linear/linear_fit.h"

namespace fulltilt {

/// It works on a standardised copy of the problem. The features are centred and share one scale: a scale for each would
/// magnify those that a backbone seldom uses. A point is the kernel for that copy, with the bias as one more row.
class LinearObjective {
 public:
  /// The problem must outlive it.
  explicit LinearObjective(const LinearProblem& problem);

  std::vector<float> origin() const { return std::vector<float>(columns_ * lanes_); }
  /// The operations of one call of `value`.
  double work() const { return 4 * static_cast<double>(rows_ * columns_ * lanes_); }

  /// The loss of the examples outside `fold`, if one is given, plus the penalty.
  double value(const std::vector<float>& point, double inverse_penalty, std::optional<int32_t> fold,
               std::vector<float>& gradient) const;
  /// The loss of the examples in `fold`.
  double held_out_loss(const std::vector<float>& point, int32_t fold) const;
  /// The layer that gives the point's outputs for the problem's own features, in the units of its targets.
  LinearFit layer_at(const std::vector<float>& point) const;

 private:
  void standardize_features();
  /// Returns the example's loss, and replaces its outputs with that loss's gradient.
  double differentiate(int64_t example, std::span<float> outputs) const;

  const LinearProblem& problem_;
  int64_t examples_;
  int64_t features_;
  int64_t outputs_;
  /// The same three, padded for the matrix product. The columns include a constant one for the bias.
  int64_t rows_;
  int64_t columns_;
  int64_t lanes_;
  /// They have a mean of 1.
  std::vector<double> weights_;
  std::vector<double> feature_means_;
  /// Zeros, unless the loss is the squared error.
  std::vector<double> target_means_;
  double scale_ = 1;
  std::vector<float> inputs_;
  std::vector<float> transposed_inputs_;
};

}  // namespace fulltilt
