// scikit-learn's quadratic weighted kappa, of a classifier's classes or of a quantity that is rounded to grades.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "nn/classified.h"

namespace fulltilt {
namespace {

/// A row for each example: its weight, its grade, the predicted grade, and 1 if that is a quantity to be rounded.
Tensor rows_for_kappa(const Classified& batch, const std::vector<int64_t>& grades) {
  batch.require_one_class();
  if (batch.scores.extent(1) == 1 && !batch.are_logits)
    return concatenate({batch.weights, batch.targets, batch.scores, zeros_like(batch.weights) + 1}, 1);
  const int64_t count = batch.class_count();
  if (!grades.empty() && std::ssize(grades) != count)
    fail("it has grades for {} classes, and the model has {}", grades.size(), count);
  const auto grade_of = [&](const Tensor& classes) {
    if (grades.empty()) return reshape(as_number(classes), {-1, 1});
    return sum(one_hot(classes, count) * constant(Array({count}, std::vector<float>(grades.begin(), grades.end()))),
               {1}, true);
  };
  return concatenate(
      {batch.weights, grade_of(batch.true_classes()), grade_of(batch.predicted_classes()), zeros_like(batch.weights)},
      1);
}

struct Graded {
  double weight;
  double truth;
  double prediction;
};

/// Replaces each grade by its place among those that occur, which is what scikit-learn measures distances in.
void place_grades(std::vector<Graded>& examples) {
  std::map<double, double> places;
  for (const Graded& example : examples) places.insert({{example.truth, 0}, {example.prediction, 0}});
  double place = 0;
  for (auto& entry : places) entry.second = place++;
  for (Graded& example : examples) example = {example.weight, places[example.truth], places[example.prediction]};
}

/// One minus the mean squared distance from truth to prediction, over what it would be if they were paired by chance.
double kappa_of_places(const std::vector<Graded>& examples) {
  Graded total{0, 0, 0};
  double squares = 0;
  double distances = 0;
  for (const auto& [weight, truth, prediction] : examples) {
    total = {total.weight + weight, total.truth + (weight * truth), total.prediction + (weight * prediction)};
    squares += weight * ((truth * truth) + (prediction * prediction));
    distances += weight * (truth - prediction) * (truth - prediction);
  }
  return 1 - (distances / (squares - (2 * total.truth * total.prediction / total.weight)));
}

double kappa_of_rows(std::span<const double> rows) {
  std::vector<Graded> examples;
  for (size_t i = 0; i < rows.size(); i += 4) {
    if (std::isnan(rows[i + 1]) || std::isnan(rows[i + 2])) return NAN;
    // A standardised target comes back as nearly a whole number.
    if (rows[i] > 0) examples.push_back({rows[i], std::nearbyint(rows[i + 1]), std::nearbyint(rows[i + 2])});
  }
  if (examples.empty()) return NAN;
  if (rows[3] != 0) {
    const auto range = std::ranges::minmax(examples, {}, &Graded::truth);
    for (Graded& example : examples)
      example.prediction = std::clamp(example.prediction, range.min.truth, range.max.truth);
  }
  place_grades(examples);
  return kappa_of_places(examples);
}

}  // namespace

Statistic quadratic_weighted_kappa(const KappaOptions& options) {
  const std::string grades =
      options.grades.empty() ? "" : fmt::format(R"(, "grades": [{}])", fmt::join(options.grades, ", "));
  return {.count =
              [=](const Tensor& targets, const Tensor& outputs, const Tensor& weights) {
                return rows_for_kappa(classified(targets, outputs, weights, options.from_logits), options.grades);
              },
          .result = kappa_of_rows,
          .keras_options = logit_options(options.from_logits) + grades,
          .keeps_rows = true};
}

}  // namespace fulltilt
