// A run's assessment.json: how good the trained model is on held-out examples, and where it goes wrong.
#pragma once

#include <string_view>

#include "fulltilt/plan.h"

namespace fulltilt {

/// Up to so many classes have a whole confusion matrix. Of more, only the most confused pairs are kept.
inline constexpr size_t most_classes_in_matrix = 16;

struct ComparedScore {
  std::string name;
  double model = 0;
  /// The score of the constant that suits this metric, fitted to the training labels.
  double constant = 0;
  /// What that constant is, such as "the median".
  std::string rule{};
};

/// The counts of one class, or of one of several labels.
struct ClassTally {
  std::string name;
  int64_t examples = 0;
  int64_t predicted = 0;
  int64_t right = 0;
};

/// A cell of the confusion matrix. The classes are positions in `Assessment::classes`.
struct ClassPair {
  int64_t truth = 0;
  int64_t prediction = 0;
  int64_t count = 0;
};

/// A sample of one quantity's true and predicted values, in its original units.
struct QuantitySample {
  std::string name;
  std::vector<double> truths{};
  std::vector<double> predictions{};
};

struct WorstExample {
  std::string id;
  std::string label{};
  std::string prediction{};
  /// How sure the model was, or how far off.
  std::string error{};
  /// A small JPEG file in base64, or empty.
  std::string picture{};
  /// One for each of `Assessment::columns`.
  std::vector<std::string> cells{};
};

struct Assessment {
  /// "validation", "test" or "out-of-fold".
  std::string source;
  /// The examples that were assessed are a random sample if there are fewer of them than were held out.
  int64_t examples = 0;
  int64_t held_out = 0;
  /// The first is the one that the run is judged by.
  std::vector<ComparedScore> scores{};
  std::vector<Advice> advice{};

  bool is_multi_label = false;
  std::vector<ClassTally> classes{};
  /// The largest count comes first.
  std::vector<ClassPair> confusion{};
  std::vector<QuantitySample> quantities{};

  /// The input columns that the worst examples show, and how many more there are.
  std::vector<std::string> columns{};
  int64_t omitted_columns = 0;
  bool are_texts = false;
  std::vector<WorstExample> worst{};
};

/// As in "200 validation examples" or "a sample of 4,194 of the 50,000 test examples".
std::string describe_assessed(const Assessment& assessment);

std::string assessment_json(const Assessment& assessment);
/// Reads what `assessment_json` wrote, and throws if its parts do not fit together.
Assessment parse_assessment(std::string_view text);

}  // namespace fulltilt
