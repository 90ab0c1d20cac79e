// scikit-learn's macro F1, Matthews correlation and log loss.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/integers.h"
#include "nn/activations.h"
#include "nn/classified.h"
#include "nn/operations/rearranging.h"

namespace fulltilt {
namespace {

using Numbers = std::span<const double>;

/// Three counts for each column: weighted true positives, weighted targets plus predictions, and unweighted targets
/// plus predictions.
Tensor f1_counts(const Tensor& wanted, const Tensor& predicted, const Tensor& weights) {
  const Tensor both = wanted + predicted;
  return reshape(stack({sum(wanted * predicted * weights, {0}), sum(both * weights, {0}), sum(both, {0})}, 1), {-1});
}

/// The F1 counts if the outputs are classes, then the counts if they are labels, and then `evidence_of_labels`.
Tensor count_for_f1(const Classified& batch) {
  const Tensor by_class = f1_counts(one_hot(batch.true_classes(), batch.class_count()),
                                    one_hot(batch.predicted_classes(), batch.class_count()), batch.weights);
  if (batch.scores.extent(1) == 1 || batch.kind == OutputKind::classes)
    return concatenate({by_class, zeros_like(by_class), full({1}, 0)}, 0);
  const Tensor by_label =
      f1_counts(as_number(greater(batch.targets, 0.5)), as_number(batch.are_predicted()), batch.weights);
  return concatenate({by_class, by_label, batch.evidence_of_labels()}, 0);
}

double mean_f1(Numbers sums) {
  const bool are_labels = sums.back() > 0;
  const Numbers counts = sums.subspan(are_labels ? sums.size() / 2 : 0, sums.size() / 2);
  std::vector<double> scores;
  for (size_t i = 0; i < counts.size(); i += 3) {
    if (are_labels || counts[i + 2] > 0) scores.push_back(counts[i + 1] == 0 ? 0 : 2 * counts[i] / counts[i + 1]);
  }
  return mean_or_nan(scores);
}

/// For each class, the weights of its examples, of its predictions, and of those that are both.
Tensor count_for_mcc(const Classified& batch) {
  batch.require_one_class();
  const Tensor wanted = one_hot(batch.true_classes(), batch.class_count()) * batch.weights;
  const Tensor is_predicted = one_hot(batch.predicted_classes(), batch.class_count());
  return stack({sum(wanted, {0}), sum(is_predicted * batch.weights, {0}), sum(wanted * is_predicted, {0})}, 1);
}

/// Gorodkin's (2004) form for any number of classes. It is 0 if the targets or the predictions are all of one class.
double correlation_of_classes(Numbers sums) {
  double targets = 0;
  double predictions = 0;
  for (size_t i = 0; i < sums.size(); i += 3) {
    targets += sums[i];
    predictions += sums[i + 1];
  }
  double covariance = 0;
  double of_targets = 0;
  double of_predictions = 0;
  for (size_t i = 0; i < sums.size(); i += 3) {
    covariance += (sums[i + 2] * targets) - (sums[i] * sums[i + 1]);
    of_targets += sums[i] * (targets - sums[i]);
    of_predictions += sums[i + 1] * (predictions - sums[i + 1]);
  }
  return of_targets * of_predictions == 0 ? 0 : covariance / std::sqrt(of_targets * of_predictions);
}

/// scikit-learn keeps a probability from 0 by the epsilon of float64.
Tensor surprise(const Tensor& log_probability) { return minimum(-log_probability, -std::log(DBL_EPSILON)); }

Tensor loss_of_classes(const Classified& batch) {
  const Tensor& scores = batch.scores;
  const Tensor wanted = batch.has_class_numbers() ? one_hot(batch.true_classes(), scores.extent(1)) : batch.targets;
  return sum(wanted * surprise(batch.are_logits ? log_softmax(scores) : log(scores / sum(scores, {1}, true))), {1},
             true);
}

Tensor loss_of_labels(const Classified& batch) {
  const Tensor& scores = batch.scores;
  const Tensor present = surprise(batch.are_logits ? -softplus(-scores) : log(scores));
  const Tensor absent = surprise(batch.are_logits ? -softplus(scores) : log1p(-scores));
  return mean((batch.targets * present) + ((1 - batch.targets) * absent), {1}, true);
}

/// The total loss if the outputs are classes, the total if they are labels, the weight, and `evidence_of_labels`.
Tensor count_for_log_loss(const Classified& batch) {
  const auto total = [&](const Tensor& losses) { return sum(losses * batch.weights, {0}); };
  return concatenate({batch.kind == OutputKind::labels ? full({1}, 0) : total(loss_of_classes(batch)),
                      batch.kind == OutputKind::classes ? full({1}, 0) : total(loss_of_labels(batch)),
                      sum(batch.weights, {0}), batch.evidence_of_labels()},
                     0);
}

double mean_log_loss(Numbers sums) { return sums[sums[3] > 0 ? 1 : 0] / sums[2]; }

Statistic tallying(bool from_logits, Tensor (*count)(const Classified&), double (*result)(Numbers)) {
  return {.count = [=](const Tensor& targets, const Tensor& outputs,
                       const Tensor& weights) { return count(classified(targets, outputs, weights, from_logits)); },
          .result = result,
          .keras_options = logit_options(from_logits)};
}

}  // namespace

Statistic macro_f1(bool from_logits) { return tallying(from_logits, count_for_f1, mean_f1); }

Statistic mcc(bool from_logits) { return tallying(from_logits, count_for_mcc, correlation_of_classes); }

Statistic log_loss(bool from_logits) { return tallying(from_logits, count_for_log_loss, mean_log_loss); }

}  // namespace fulltilt
