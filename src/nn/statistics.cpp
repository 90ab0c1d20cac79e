// The metrics that are not means. The device counts each batch, and the host adds the counts up in double precision.
#include <array>
#include <cmath>
#include <numeric>

#include "core/integers.h"
#include "fulltilt/metrics.h"
#include "graph/primitives.h"
#include "nn/operations/rearranging.h"
#include "nn/scores.h"

namespace fulltilt {
namespace {

using Sums = std::span<const double>;

constexpr int64_t most_counts = 100'000;

double ratio(double a, double b) { return b == 0 ? 0 : a / b; }

Tensor each(const Tensor& weights, const Tensor& like) {
  if (weights.rank() > like.rank()) return reshape(weights, like.shape());
  return broadcast_to(reshape(weights, join(weights.shape(), Shape(like.rank() - weights.rank(), 1))), like.shape());
}

/// Makes class numbers one-hot. Keras takes only targets in the outputs' shape, but class numbers are unambiguous.
Tensor as_rows(const Tensor& targets, const Tensor& outputs) {
  if (outputs.rank() < 2 || outputs.extent(-1) == 1 || targets.size() * outputs.extent(-1) != outputs.size())
    return like_outputs(targets, outputs);
  return reshape(one_hot(cast(targets, DType::int32), outputs.extent(-1)), outputs.shape());
}

/// Sums over all but the last axis.
Tensor by_column(const Tensor& x) { return x.rank() == 1 ? sum(x, {0}, true) : sum(x, axis_range(x.rank() - 1)); }

Tensor histogram(const Tensor& bins, const Tensor& weights, int64_t count) {
  return scatter_add(full({count}, 0), cast(bins, DType::int32), weights, 0);
}

/// One row of `sums`, which holds `rows` rows of equal length.
Sums row_of(Sums sums, size_t row, size_t rows) { return sums.subspan(row * (sums.size() / rows), sums.size() / rows); }

double total(Sums sums) { return std::accumulate(sums.begin(), sums.end(), 0.0); }

template <class T>
std::string json_of(const std::optional<T>& value) {
  return value ? fmt::format("{}", *value) : "null";
}

/// The thresholds fall one bin at a time. Precision is interpolated as Davis and Goadrich (2006) show.
double area_under_curve(Sums positives, Sums negatives, bool precision_recall) {
  double area = 0;
  double hits = 0;
  double alarms = 0;
  for (size_t bin = positives.size(); bin-- > 0;) {
    const double added = positives[bin] + negatives[bin];
    const double slope = ratio(positives[bin], added);
    const double growth = alarms > 0 ? std::log1p(added / alarms) : 0;
    area += precision_recall ? slope * (positives[bin] + ((hits - (slope * alarms)) * growth))
                             : negatives[bin] * (hits + (positives[bin] / 2));
    hits += positives[bin];
    alarms += added;
  }
  return ratio(area, precision_recall ? hits : hits * total(negatives));
}

double harmonic_mean(double hits, double predicted, double wanted) {
  const double precision = hits / (predicted + score_epsilon);
  const double recall = hits / (wanted + score_epsilon);
  return 2 * precision * recall / (precision + recall + score_epsilon);
}

/// The mean over the outputs of each one's root mean squared difference, after `transform`.
Statistic mean_of_roots(Tensor (*transform)(const Tensor&)) {
  const auto count = [transform](const Tensor& targets, const Tensor& outputs, const Tensor& weights) {
    const Tensor counted = each(weights, outputs);
    const Tensor errors = transform(as_number(outputs)) - transform(like_outputs(targets, outputs));
    return stack({by_column(counted * square(errors)), by_column(counted)}, 0);
  };
  const auto result = [](Sums sums) {
    const Sums squares = row_of(sums, 0, 2);
    double roots = 0;
    for (size_t i = 0; i < squares.size(); ++i) roots += std::sqrt(ratio(squares[i], row_of(sums, 1, 2)[i]));
    return roots / static_cast<double>(squares.size());
  };
  return {count, result};
}

}  // namespace

Statistic auc(const AucOptions& options) {
  const int64_t bins = options.num_thresholds;
  if (bins < 2 || bins > most_counts) fail("num_thresholds must be from 2 to {}, not {}", most_counts, bins);
  return {[=](const Tensor& targets, const Tensor& outputs, const Tensor& weights) {
            const Tensor p = options.from_logits ? sigmoid(outputs) : clip(outputs, 0, 1);
            const Tensor bin = relu(-floor(-p * (bins - 1)) - 1);
            const Tensor is_negative = as_number(equal(as_rows(targets, outputs), 0));
            return histogram(bin + (is_negative * bins), each(weights, outputs), 2 * bins);
          },
          [=](Sums sums) { return area_under_curve(row_of(sums, 0, 2), row_of(sums, 1, 2), options.precision_recall); },
          "AUC",
          fmt::format(R"("num_thresholds": {}, "curve": "{}", "from_logits": {})", bins,
                      options.precision_recall ? "PR" : "ROC", options.from_logits)};
}

Statistic confusion(Confusion metric, double threshold, std::optional<int64_t> class_id) {
  const auto count = [=](const Tensor& targets, const Tensor& outputs, const Tensor& weights) {
    Tensor counted = each(weights, outputs);
    if (class_id)
      counted = counted * as_number(equal(arange(outputs.extent(-1)), resolve_axis(*class_id, outputs.extent(-1))));
    const Tensor wanted = as_number(not_equal(like_outputs(targets, outputs), 0));
    const Tensor predicted = as_number(greater(outputs, threshold));
    return stack({sum(counted * predicted * wanted), sum(counted * predicted * (1 - wanted)),
                  sum(counted * (1 - predicted) * (1 - wanted)), sum(counted * (1 - predicted) * wanted)},
                 0);
  };
  const auto index = static_cast<size_t>(metric);
  const auto result = [index](Sums sums) {
    return std::array{
        ratio(sums[0], sums[0] + sums[1]), ratio(sums[0], sums[0] + sums[3]), sums[0], sums[1], sums[2], sums[3]}
        .at(index);
  };
  constexpr std::array classes{"Precision",      "Recall",        "TruePositives",
                               "FalsePositives", "TrueNegatives", "FalseNegatives"};
  return {
      count, result, classes.at(index),
      fmt::format(R"("thresholds": {}{})", threshold, class_id ? fmt::format(R"(, "class_id": {})", *class_id) : "")};
}

Statistic f1_score(Averaging average, std::optional<double> threshold) {
  const auto count = [=](const Tensor& targets, const Tensor& outputs, const Tensor& weights) {
    const Tensor wanted = as_rows(targets, outputs) * each(weights, outputs);
    const Tensor predicted =
        as_number(threshold ? greater(outputs, *threshold)
                            : greater_equal(outputs, max(outputs, {-1}, true)) & greater(abs(outputs), 1e-9));
    return stack({by_column(predicted * wanted), by_column(predicted * each(weights, outputs)), by_column(wanted)}, 0);
  };
  const auto result = [average](Sums sums) {
    const Sums hits = row_of(sums, 0, 3);
    const Sums predicted = row_of(sums, 1, 3);
    const Sums wanted = row_of(sums, 2, 3);
    if (average == Averaging::micro) return harmonic_mean(total(hits), total(predicted), total(wanted));
    double score = 0;
    for (size_t i = 0; i < hits.size(); ++i) {
      score += harmonic_mean(hits[i], predicted[i], wanted[i]) * (average == Averaging::macro ? 1 : wanted[i]);
    }
    return score / (average == Averaging::macro ? static_cast<double>(hits.size()) : total(wanted) + score_epsilon);
  };
  constexpr std::array names{"micro", "macro", "weighted"};
  return {
      count, result, "F1Score",
      fmt::format(R"("average": "{}", "threshold": {})", names.at(static_cast<size_t>(average)), json_of(threshold))};
}

Statistic mean_iou(const IouOptions& options) {
  const int64_t classes = options.num_classes;
  if (classes < 1 || classes > most_counts) fail("num_classes must be from 1 to {}, not {}", most_counts, classes);
  const auto count = [=](const Tensor& targets, const Tensor& outputs, const Tensor& weights) {
    const Tensor predicted = cast(options.sparse_y_pred ? outputs : argmax(outputs), DType::int32);
    const Tensor wanted =
        cast(like_outputs(options.sparse_y_true ? targets : argmax(targets), predicted), DType::int32);
    Tensor counts = greater_equal(minimum(wanted, predicted), 0) & less(maximum(wanted, predicted), classes);
    if (options.ignore_class) counts = counts & not_equal(wanted, *options.ignore_class);
    const Tensor counted = where(counts, each(weights, predicted), 0);
    return stack({histogram(wanted, where(equal(wanted, predicted), counted, 0), classes),
                  histogram(wanted, counted, classes) + histogram(predicted, counted, classes)},
                 0);
  };
  const auto result = [classes](Sums sums) {
    double score = 0;
    double present = 0;
    for (int64_t i = 0; i < classes; ++i) {
      score += ratio(sums[i], sums[classes + i] - sums[i]);
      present += sums[classes + i] > 0 ? 1 : 0;
    }
    return ratio(score, present);
  };
  return {count, result, "MeanIoU",
          fmt::format(R"("num_classes": {}, "ignore_class": {}, "sparse_y_true": {}, "sparse_y_pred": {})", classes,
                      json_of(options.ignore_class), options.sparse_y_true, options.sparse_y_pred)};
}

Statistic root_mean_squared_error() {
  return {.count =
              [](const Tensor& targets, const Tensor& outputs, const Tensor& weights) {
                const Tensor counted = each(weights, outputs);
                return stack({mean(counted * square(outputs - like_outputs(targets, outputs))), mean(counted)}, 0) *
                       outputs.extent(0);
              },
          .result = [](Sums sums) { return std::sqrt(ratio(sums[0], sums[1])); },
          .keras_class = "RootMeanSquaredError",
          .is_of_differences = true};
}

Statistic rmse() {
  Statistic statistic = mean_of_roots([](const Tensor& x) { return x; });
  statistic.is_of_differences = true;
  return statistic;
}

Statistic rmsle() {
  return mean_of_roots([](const Tensor& x) { return log1p(relu(x)); });
}

Statistic r2_score() {
  const auto count = [](const Tensor& targets, const Tensor& outputs, const Tensor& weights) {
    const Tensor y = like_outputs(targets, outputs);
    const Tensor w = each(weights, outputs);
    return stack({by_column(w), by_column(w * y), by_column(w * y * y), by_column(w * square(y - outputs))}, 0);
  };
  const auto result = [](Sums sums) {
    const Sums counts = row_of(sums, 0, 4);
    double score = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
      const double spread = row_of(sums, 2, 4)[i] - ratio(std::pow(row_of(sums, 1, 4)[i], 2), counts[i]);
      const double residual = row_of(sums, 3, 4)[i];
      score += residual == 0 ? 1 : spread == 0 ? 0 : 1 - (residual / spread);
    }
    return score / static_cast<double>(counts.size());
  };
  return {count, result, "R2Score"};
}

}  // namespace fulltilt
