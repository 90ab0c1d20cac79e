// A classifier's batch in one form, whatever the shapes of its targets and its outputs.
#pragma once

#include "nn/scores.h"

namespace fulltilt {

/// Whether an example's outputs are exclusive classes or independent labels. Where neither the targets' shape nor an
/// activation tells, they are classes if every row of the targets sums to 1.
enum class OutputKind : uint8_t { classes, labels, undecided };

inline constexpr double rounding_of_sums = 1e-3;

/// A batch as matrices, with a row for each example or for each of its positions.
struct Classified {
  /// One column of class numbers, or a column for each score.
  Tensor targets;
  Tensor scores;
  /// A single column of sample weights.
  Tensor weights;
  OutputKind kind;
  bool are_logits;

  bool has_class_numbers() const { return targets.extent(1) < scores.extent(1); }
  /// Whether each score makes its label likelier than not.
  Tensor are_predicted() const { return greater(scores, are_logits ? 0 : 0.5); }

  // For the next three, a single label is two classes, as it is to scikit-learn.
  int64_t class_count() const { return std::max<int64_t>(scores.extent(1), 2); }
  Tensor true_classes() const;
  Tensor predicted_classes() const;

  /// Throws if the outputs are several labels.
  void require_one_class() const;
  /// One value, which is above 0 if this batch shows the outputs to be labels.
  Tensor evidence_of_labels() const;
};

Classified classified(const Tensor& targets, const Tensor& outputs, const Tensor& weights, bool from_logits);

/// For `Statistic::keras_options`. Keras has no such metrics, but a resumed run compares this text with the stored one.
std::string logit_options(bool from_logits);

/// NaN if there are no values.
double mean_or_nan(const std::vector<double>& values);

}  // namespace fulltilt
