#include "recipes/assessment/outcomes.h"

#include <cmath>

#include "core/check.h"
#include "core/integers.h"
#include "core/random.h"
#include "data/selection.h"
#include "data/values.h"
#include "models/model_contents.h"
#include "recipes/scoring_setup.h"

namespace fulltilt::recipes {
namespace {

constexpr int64_t most_values = int64_t{1} << 21;
constexpr int64_t fewest_rows = 64;

int64_t most_rows(int64_t width) { return std::max(most_values / width, fewest_rows); }

/// Without a last axis of classes, labels or quantities, as for a mask or a sequence of tags, it is nothing.
std::optional<int64_t> output_width(const Model& model) {
  const ModelContents& contents = model.contents();
  if (contents.architecture.outputs.size() != 1) return std::nullopt;
  const Shape& shape = contents.outline.shapes[contents.architecture.outputs[0]];
  if (shape.size() == 1) return 1;
  return shape.size() == 2 && shape[1] > 0 ? std::optional(shape[1]) : std::nullopt;
}

double median_of(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return values.size() % 2 == 1 ? *middle : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

}  // namespace

Dataset part_of(const Dataset& data, std::span<const int32_t> positions) {
  return dataset_of(selection_of(data)->subset(positions), data.name());
}

std::vector<int32_t> random_positions(int64_t count, int64_t most) {
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  Random(0, "assessment").shuffle(positions);
  positions.resize(std::min(count, most));
  return positions;
}

Outcomes::Outcomes(Answer answer, Dataset data, int64_t width)
    : answer_(answer), data_(std::move(data)), names_(preprocessing_of(data_).output_names()) {
  if (std::ssize(names_) == width) return;
  names_.clear();
  for (int64_t i = 0; i < width; ++i)
    names_.push_back(answer == Answer::quantities ? fmt::format("output {}", i) : std::to_string(i));
}

std::optional<Outcomes> Outcomes::for_model(const Model& model, const Dataset& data) {
  const std::vector<Array> targets = selection_of(data)->targets;
  const std::optional<int64_t> width = output_width(model);
  if (!width || targets.size() != 1) return std::nullopt;
  const bool is_as_wide = example_size(targets[0]) == *width;
  const Predictions::Meaning meaning = interpret(model, Array(TensorType{DType::float32, {1, *width}})).meaning;
  if (needs_of(loss_in({}, model)).task == TargetKind::numeric && meaning == Predictions::Meaning::values)
    return is_as_wide ? std::optional(Outcomes(Answer::quantities, data, *width)) : std::nullopt;
  if (meaning == Predictions::Meaning::each_class && is_as_wide)
    return *width == 1 ? Outcomes(Answer::one_class, data, 2) : Outcomes(Answer::labels, data, *width);
  if (meaning == Predictions::Meaning::one_class && *width > 1 && (is_as_wide || example_size(targets[0]) == 1))
    return Outcomes(Answer::one_class, data, *width);
  return std::nullopt;
}

int64_t Outcomes::capacity() const { return most_rows(width()); }

bool Outcomes::add_truth(Row targets, std::span<double> row) const {
  if (targets.size() == row.size()) {
    std::ranges::transform(targets, row, row.begin(), std::plus());
    return true;
  }
  const double target = targets[0];
  if (std::isnan(target) || target < 0 || target > static_cast<double>(width() - 1)) return false;
  if (width() == 2) {
    row[0] += 1 - target;
    row[1] += target;
  } else {
    row[static_cast<size_t>(target)] += 1;
  }
  return true;
}

void Outcomes::fit_constants(const Dataset& train) {
  const int64_t size = example_size(selection_of(train)->targets.at(0));
  const std::vector<double> targets = quantities_of(
      train.count() <= most_rows(size) ? train : part_of(train, random_positions(train.count(), most_rows(size))));
  const int64_t rows = std::ssize(targets) / size;
  Constants& constants = constants_.emplace_back(Constants{std::vector<double>(width())});
  double count = 0;
  for (int64_t i = 0; i < rows; ++i) count += add_truth(Row(targets).subspan(i * size, size), constants.mean) ? 1 : 0;
  for (double& total : constants.mean) total /= count;
  for (int64_t column = 0; answer_ == Answer::quantities && column < width(); ++column) {
    std::vector<double> values(rows);
    double logs = 0;
    for (int64_t i = 0; i < rows; ++i) {
      values[i] = targets[(i * size) + column];
      logs += std::log1p(std::max(values[i], 0.0));
    }
    constants.median.push_back(median_of(std::move(values)));
    constants.mean_of_logs.push_back(std::expm1(logs / count));
  }
}

void Outcomes::add(std::span<const int32_t> positions, const Predictions& predictions, std::span<const int32_t> rows) {
  const std::vector<double> targets = quantities_of(part_of(data_, positions));
  const size_t size = targets.size() / positions.size();
  const int64_t outputs = example_size(predictions.values);
  if (outputs != width() && (outputs != 1 || width() != 2))
    fail("the model gives {} values for an example, and not {}", outputs, width());
  offered_ += std::ssize(positions);
  for (size_t i = 0; i < positions.size(); ++i) {
    std::vector<double> truth(width());
    if (!add_truth(Row(targets).subspan(i * size, size), truth)) continue;
    truths_.insert(truths_.end(), truth.begin(), truth.end());
    for (int64_t at = rows[i] * outputs; at < (rows[i] + 1) * outputs; ++at) {
      const double value = predictions.quantities.empty() ? predictions.values.at(at) : predictions.quantities[at];
      if (!std::isfinite(value)) fail("a prediction for {} is not a number", data_.name());
      if (outputs < width()) predictions_.push_back(1 - value);
      predictions_.push_back(value);
    }
    positions_.push_back(positions[i]);
    constants_of_.push_back(static_cast<int32_t>(constants_.size()) - 1);
  }
}

}  // namespace fulltilt::recipes
