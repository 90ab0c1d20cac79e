// What a model predicted for held-out examples, beside the truth and a constant, in one form for every task.
#pragma once

#include <algorithm>

#include "fulltilt/predictions.h"

namespace fulltilt::recipes {

/// One class of several, which a single binary output also is; labels that each stand alone; or quantities.
enum class Answer : uint8_t { one_class, labels, quantities };

using Row = std::span<const double>;

inline int64_t likeliest(Row row) { return std::ranges::max_element(row) - row.begin(); }

/// The best constants for some training labels, with a value for each class, label or quantity.
struct Constants {
  /// For classes and labels, their shares. The other two are only for quantities.
  std::vector<double> mean;
  std::vector<double> median{};
  /// The mean of log(1 + x), transformed back.
  std::vector<double> mean_of_logs{};
};

/// Rows hold a probability for each class or label, or quantities in their original units.
class Outcomes {
 public:
  /// Nothing unless the model has one output, which is a row of classes, labels or quantities.
  static std::optional<Outcomes> for_model(const Model& model, const Dataset& data);

  /// How many examples may be added, so that their rows take a few tens of megabytes at most.
  int64_t capacity() const;
  /// Fits the constants that the examples added from now on are compared with.
  void fit_constants(const Dataset& train);
  /// Adds the examples at `positions` of the data, whose predictions are `rows` of `predictions`, which are not logits.
  void add(std::span<const int32_t> positions, const Predictions& predictions, std::span<const int32_t> rows);

  Answer answer() const { return answer_; }
  const Dataset& data() const { return data_; }
  int64_t width() const { return std::ssize(names_); }
  const std::string& name(int64_t column) const { return names_[column]; }
  int64_t count() const { return std::ssize(positions_); }
  /// How many were offered to `add`, which leaves out those with a class number that the loss ignores.
  int64_t offered() const { return offered_; }
  int32_t position(int64_t example) const { return positions_[example]; }
  Row truth(int64_t example) const { return Row(truths_).subspan(example * width(), width()); }
  Row prediction(int64_t example) const { return Row(predictions_).subspan(example * width(), width()); }
  const Constants& constants(int64_t example) const { return constants_[constants_of_[example]]; }

 private:
  Outcomes(Answer answer, Dataset data, int64_t width);

  /// Adds the row that one example's `targets` stand for to `row`. Returns false if they name no class.
  bool add_truth(Row targets, std::span<double> row) const;

  Answer answer_;
  Dataset data_;
  std::vector<std::string> names_;
  int64_t offered_ = 0;
  std::vector<int32_t> positions_;
  std::vector<double> truths_;
  std::vector<double> predictions_;
  /// Each fold has its own constants.
  std::vector<Constants> constants_;
  std::vector<int32_t> constants_of_;
};

/// The examples at `positions`.
Dataset part_of(const Dataset& data, std::span<const int32_t> positions);
/// At most `most` of the numbers below `count`, in a random order that is the same on every rank.
std::vector<int32_t> random_positions(int64_t count, int64_t most);

}  // namespace fulltilt::recipes
