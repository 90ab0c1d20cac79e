// Metrics: the mean of a score, or a value that is computed from counts over a whole epoch.
#pragma once

#include <span>

#include "fulltilt/losses.h"

namespace fulltilt {

#pragma GCC visibility push(default)

struct Statistic {
  /// One batch's counts, as float32 of a shape that does not depend on the batch. `weights` has the outputs' first
  /// axes.
  std::function<Tensor(const Tensor& targets, const Tensor& outputs, const Tensor& weights)> count;
  /// Computes the metric from the sums of what `count` gave.
  std::function<double(std::span<const double>)> result;
  /// The Keras class, and the members of its configuration as JSON. Without them, a `.keras` file omits the metric.
  std::string keras_class{};
  std::string keras_options{};
  /// Whether `count` gives a row for each example, and `result` takes those of the whole epoch end to end, not sums.
  bool keeps_rows = false;
  /// Whether adding a constant to both targets and outputs changes nothing. The mean of standardised targets is then
  /// not added back, as in float32 a large one would round the differences away.
  bool is_of_differences = false;
};

struct Metric {
  /// In a model with several outputs, the logged name starts with the output's name.
  std::string name;
  /// Set exactly one of `score` and `statistic`.
  Score score{};
  std::optional<Statistic> statistic{};
  size_t output = 0;
  /// Whether sample weights count.
  bool weighted = false;
};

/// Takes "accuracy", any loss's name, Keras's name for another metric, such as "auc", "precision" or "r2_score", or
/// the name of one of scikit-learn's below, such as "log_loss". "qwk" is short for "quadratic_weighted_kappa".
Metric metric_named(std::string_view name);

struct AucOptions {
  int64_t num_thresholds = 200;
  /// The curve of precision against recall, and not the ROC curve.
  bool precision_recall = false;
  bool from_logits = false;
};
/// The area under the curve as Keras estimates it, from evenly spaced thresholds.
Statistic auc(const AucOptions& options = {});

/// The exact area under the ROC curve, from the ranks of every example's score, as in scikit-learn. It scores a single
/// output, or the second of two classes. With more classes or labels it is the mean of their one-vs-rest areas.
Statistic roc_auc(bool from_logits = false);

/// The macro-averaged F1 score, as in scikit-learn. The targets are class numbers, one-hot rows, or labels of 0 and 1
/// for outputs that are each a probability.
Statistic macro_f1(bool from_logits = false);

/// The area under the curve of precision against recall, as in scikit-learn, over the outputs that `roc_auc` scores.
Statistic average_precision(bool from_logits = false);

/// The mean cross-entropy, as in scikit-learn. For several labels it is the mean of each one's own.
Statistic log_loss(bool from_logits = false);

/// The Matthews correlation coefficient of the likeliest classes, as in scikit-learn. It is not for several labels.
Statistic mcc(bool from_logits = false);

struct KappaOptions {
  bool from_logits = false;
  /// The grade of each class, if their numbers do not put them in order. Only the order of the grades counts.
  std::vector<int64_t> grades{};
};
/// Cohen's kappa with quadratic weights, as in scikit-learn, of the likeliest classes. A single output that is not a
/// logit is rounded to a whole grade, and clipped to the range of the targets.
Statistic quadratic_weighted_kappa(const KappaOptions& options = {});

enum class Confusion : uint8_t { precision, recall, true_positives, false_positives, true_negatives, false_negatives };
/// An output above the threshold is a positive. With `class_id`, only that position of the last axis counts.
Statistic confusion(Confusion metric, double threshold = 0.5, std::optional<int64_t> class_id = {});

enum class Averaging : uint8_t { micro, macro, weighted };
/// The targets are one-hot rows or class numbers. Without a threshold, the largest output is the positive.
Statistic f1_score(Averaging average = Averaging::macro, std::optional<double> threshold = {});

struct IouOptions {
  int64_t num_classes;
  std::optional<int64_t> ignore_class{};
  /// Whether the targets, and the outputs, hold class numbers and not a score for each class.
  bool sparse_y_true = true;
  bool sparse_y_pred = true;
};
Statistic mean_iou(const IouOptions& options);

Statistic root_mean_squared_error();
Statistic r2_score();

/// As in scikit-learn, the mean of each output's own root mean squared error. Keras's, above, pools the outputs.
Statistic rmse();
/// The same of log(1 + x). A negative value counts as 0.
Statistic rmsle();

#pragma GCC visibility pop

}  // namespace fulltilt
