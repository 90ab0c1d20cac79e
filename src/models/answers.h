// Predictions as the columns of a CSV file.
#pragma once

#include "fulltilt/predictions.h"

namespace fulltilt {

struct AnswerColumn {
  std::string heading;
  /// The class, the label or the quantity that it is about, if it is about one.
  std::string subject;
  /// For an example, ready to be written.
  std::function<std::string(int64_t)> field;
};

/// `probabilities` gives a column for each class, and otherwise a classifier gives its labels.
std::vector<AnswerColumn> answer_columns(const Predictions& predictions, bool probabilities);

/// Numbers as they are, and text so that a spreadsheet keeps it as text.
std::string csv_field(std::string_view text);

}  // namespace fulltilt
