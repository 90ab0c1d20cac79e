#include "recipes/assessment/mistakes.h"

#include <fmt/format.h>

#include <cmath>

#include "core/integers.h"
#include "profile/text.h"
#include "recipes/assessment/example_inputs.h"

namespace fulltilt::recipes {
namespace {

constexpr size_t most_confused_pairs = 15;
constexpr int64_t most_quantities = 4;
constexpr int64_t most_drawn_examples = 1000;
constexpr size_t most_worst_examples = 12;

void add_classes(const Outcomes& outcomes, Assessment& assessment) {
  // A class that is neither a label nor a prediction would only be an empty row.
  std::vector<int64_t> places;
  for (const ClassTally& tally : class_tallies(outcomes, answers_of_model(outcomes))) {
    places.push_back(std::ssize(assessment.classes));
    if (tally.examples + tally.predicted > 0) assessment.classes.push_back(tally);
  }
  assessment.is_multi_label = outcomes.answer() == Answer::labels;
  if (assessment.is_multi_label) return;
  const bool is_whole = assessment.classes.size() <= most_classes_in_matrix;
  std::map<std::pair<int64_t, int64_t>, int64_t> counts;
  for (int64_t i = 0; i < outcomes.count(); ++i)
    ++counts[{places[likeliest(outcomes.truth(i))], places[likeliest(outcomes.prediction(i))]}];
  std::vector<ClassPair>& pairs = assessment.confusion;
  for (const auto& [pair, count] : counts) {
    if (is_whole || pair.first != pair.second) pairs.push_back({pair.first, pair.second, count});
  }
  std::ranges::stable_sort(pairs, std::greater(), &ClassPair::count);
  if (!is_whole) pairs.resize(std::min(pairs.size(), most_confused_pairs));
}

void add_quantities(const Outcomes& outcomes, Assessment& assessment) {
  const std::vector<int32_t> drawn = random_positions(outcomes.count(), most_drawn_examples);
  for (int64_t column = 0; column < std::min(outcomes.width(), most_quantities); ++column) {
    QuantitySample& sample = assessment.quantities.emplace_back(QuantitySample{outcomes.name(column)});
    for (const int32_t example : drawn) {
      sample.truths.push_back(outcomes.truth(example)[column]);
      sample.predictions.push_back(outcomes.prediction(example)[column]);
    }
  }
}

/// The class, label or quantity that an example is most wrong about. An example that is right has a size of 0.
struct Mistake {
  int64_t example;
  int64_t column = 0;
  double size = 0;
};

/// Quantities may be in different units, so each one's errors are measured in the constant's mean error.
std::vector<double> error_scales(const Outcomes& outcomes) {
  std::vector<double> scales(outcomes.width(), 0);
  for (int64_t i = 0; outcomes.answer() == Answer::quantities && i < outcomes.count(); ++i) {
    for (size_t k = 0; k < scales.size(); ++k)
      scales[k] += std::abs(outcomes.truth(i)[k] - outcomes.constants(i).mean[k]);
  }
  std::ranges::replace(scales, 0.0, 1.0);
  return scales;
}

Mistake mistake_in(const Outcomes& outcomes, int64_t example, const std::vector<double>& scales) {
  const Row truth = outcomes.truth(example);
  const Row prediction = outcomes.prediction(example);
  if (outcomes.answer() == Answer::one_class) {
    const int64_t label = likeliest(truth);
    return {example, label, label == likeliest(prediction) ? 0 : -std::log(prediction[label])};
  }
  Mistake worst{example};
  for (int64_t k = 0; k < outcomes.width(); ++k) {
    const bool is_right = outcomes.answer() == Answer::labels && (truth[k] > 0.5) == (prediction[k] > 0.5);
    const double size = is_right ? 0 : std::abs(truth[k] - prediction[k]) / scales[k];
    if (size > worst.size) worst = {example, k, size};
  }
  return worst;
}

std::string labels_in(const Outcomes& outcomes, Row row) {
  std::vector<std::string_view> names;
  for (int64_t k = 0; k < outcomes.width(); ++k) {
    if (row[k] > 0.5) names.emplace_back(outcomes.name(k));
  }
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

/// With the digits that show a difference of `error`, however large the value is.
std::string quantity_text(double value, double error) {
  const double digits = 3 + std::ceil(std::log10(std::abs(value / error) + 1));
  return fmt::format(
      "{:.{}g}", value,
      static_cast<int>(std::clamp(std::max(digits, std::ceil(std::log10(std::abs(value) + 1))), 4.0, 15.0)));
}

WorstExample describe_mistake(const Outcomes& outcomes, const Mistake& mistake) {
  const Row truth = outcomes.truth(mistake.example);
  const Row prediction = outcomes.prediction(mistake.example);
  const int64_t k = mistake.column;
  if (outcomes.answer() == Answer::one_class) {
    const int64_t chosen = likeliest(prediction);
    return {"", outcomes.name(k), outcomes.name(chosen),
            fmt::format("{} sure; label {}", share_text(prediction[chosen]), share_text(prediction[k]))};
  }
  if (outcomes.answer() == Answer::labels) {
    return {"", labels_in(outcomes, truth), labels_in(outcomes, prediction),
            fmt::format("{} for {}", share_text(prediction[k]), outcomes.name(k))};
  }
  const double error = std::abs(prediction[k] - truth[k]);
  return {"", quantity_text(truth[k], error), quantity_text(prediction[k], error),
          fmt::format("{}{} too {}", outcomes.width() > 1 ? outcomes.name(k) + ": " : "", metric_text(error),
                      prediction[k] > truth[k] ? "high" : "low")};
}

void add_worst_examples(const Outcomes& outcomes, Assessment& assessment) {
  const std::vector<double> scales = error_scales(outcomes);
  std::vector<Mistake> mistakes;
  for (int64_t i = 0; i < outcomes.count(); ++i) {
    if (const Mistake mistake = mistake_in(outcomes, i, scales); mistake.size > 0) mistakes.push_back(mistake);
  }
  std::ranges::stable_sort(mistakes, std::greater(), &Mistake::size);
  std::vector<int32_t> positions;
  for (const Mistake& mistake : std::span(mistakes).first(std::min(mistakes.size(), most_worst_examples))) {
    assessment.worst.push_back(describe_mistake(outcomes, mistake));
    positions.push_back(outcomes.position(mistake.example));
  }
  if (!positions.empty()) add_inputs(part_of(outcomes.data(), positions), assessment);
}

}  // namespace

std::vector<ClassTally> class_tallies(const Outcomes& outcomes, const Answers& answers) {
  std::vector<ClassTally> tallies;
  tallies.reserve(outcomes.width());
  for (int64_t k = 0; k < outcomes.width(); ++k) tallies.push_back({outcomes.name(k)});
  const bool are_labels = outcomes.answer() == Answer::labels;
  for (int64_t i = 0; i < outcomes.count(); ++i) {
    const Row truth = outcomes.truth(i);
    const Row answer = answers(i);
    const int64_t label = likeliest(truth);
    const int64_t chosen = likeliest(answer);
    for (int64_t k = 0; k < outcomes.width(); ++k) {
      const bool is_true = are_labels ? truth[k] > 0.5 : k == label;
      const bool is_predicted = are_labels ? answer[k] > 0.5 : k == chosen;
      tallies[k].examples += is_true ? 1 : 0;
      tallies[k].predicted += is_predicted ? 1 : 0;
      tallies[k].right += is_true && is_predicted ? 1 : 0;
    }
  }
  return tallies;
}

void add_mistakes(const Outcomes& outcomes, Assessment& assessment) {
  if (outcomes.answer() == Answer::quantities) {
    add_quantities(outcomes, assessment);
  } else {
    add_classes(outcomes, assessment);
  }
  add_worst_examples(outcomes, assessment);
}

}  // namespace fulltilt::recipes
