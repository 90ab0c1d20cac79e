#include "models/answers.h"

#include "core/check.h"
#include "core/files.h"
#include "data/values.h"
#include "formats/npy.h"

namespace fulltilt {
namespace {

using Meaning = Predictions::Meaning;

std::string name_at(const std::vector<std::string>& names, int64_t position) {
  return position < std::ssize(names) ? names[position] : std::to_string(position);
}

/// Columns of labels, each the likeliest of `classes` consecutive values. A single value is the second class's
/// probability.
std::vector<AnswerColumn> class_columns(const Array& values, int64_t classes, const std::vector<std::string>& names) {
  const int64_t width = example_size(values) / classes;
  std::vector<AnswerColumn> columns;
  columns.reserve(width);
  for (int64_t i = 0; i < width; ++i) {
    columns.push_back({width == 1 ? "label" : fmt::format("label_{}", i), "", [=](int64_t example) {
                         const auto row = values.values<float>().subspan(((example * width) + i) * classes, classes);
                         return name_at(names,
                                        classes == 1 && row[0] > 0.5 ? 1 : std::ranges::max_element(row) - row.begin());
                       }});
  }
  return columns;
}

std::vector<AnswerColumn> value_columns(const Array& values, const std::vector<std::string>& names,
                                        std::string_view kind, bool is_rounded) {
  const int64_t width = example_size(values);
  std::vector<AnswerColumn> columns;
  for (int64_t i = 0; i < width; ++i) {
    const std::string subject = name_at(names, i);
    columns.push_back(
        {width == 1 ? std::string(kind) : fmt::format("{}_{}", kind, subject), subject, [=](int64_t example) {
           const double value = values.at((example * width) + i);
           if (is_rounded) return std::string(value > 0.5 ? "1" : "0");
           return values.dtype() == DType::float32 ? fmt::format("{}", static_cast<float>(value))
                                                   : fmt::format("{}", value);
         }});
  }
  return columns;
}

std::vector<AnswerColumn> quantity_columns(const Predictions& predictions, const std::vector<std::string>& names) {
  std::vector<AnswerColumn> columns = value_columns(predictions.values, names, "prediction", false);
  const auto quantities = std::make_shared<std::vector<double>>(predictions.quantities);
  for (size_t i = 0; i < columns.size() && !quantities->empty(); ++i) {
    columns[i].field = [quantities, i, width = columns.size()](int64_t example) {
      return fmt::format("{:.15g}", (*quantities)[(example * width) + i]);
    };
  }
  return columns;
}

}  // namespace

void save_values(const Array& values, const std::vector<double>& quantities, const std::filesystem::path& path) {
  write_file(path, quantities.empty() ? npy_bytes(values) : npy_bytes(values.shape(), quantities));
}

std::vector<AnswerColumn> answer_columns(const Predictions& predictions, bool probabilities) {
  if (predictions.are_features) return value_columns(predictions.values, {}, "embedding", false);
  const Array values = without_logits(predictions).values;
  const std::vector<std::string> names = predictions.preprocessing.output_names();
  if (predictions.meaning == Meaning::values) return quantity_columns(predictions, names);
  if (probabilities) return value_columns(values, names, "probability", false);
  if (const auto row = first_non_finite(values))
    fail("the output for example {} is not a number, so it has no label", *row);
  if (predictions.meaning == Meaning::one_class) return class_columns(values, values.shape().back(), names);
  const bool has_two_classes = example_size(values) == 1 && names.size() == 2;
  return has_two_classes ? class_columns(values, 1, names) : value_columns(values, names, "label", true);
}

}  // namespace fulltilt
