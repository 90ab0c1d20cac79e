#include "profile/assessment.h"

#include <algorithm>

#include "profile/json_fields.h"
#include "profile/text.h"

namespace fulltilt {
namespace json_fields {
inline namespace {

constexpr int assessment_version = 1;

void fields(auto& field, ComparedScore& score) {
  field("name", score.name);
  field("model", score.model);
  field("constant", score.constant);
  field("rule", score.rule);
}

void fields(auto& field, ClassTally& tally) {
  field("name", tally.name);
  field("examples", tally.examples);
  field("predicted", tally.predicted);
  field("right", tally.right);
}

void fields(auto& field, ClassPair& pair) {
  field("truth", pair.truth);
  field("prediction", pair.prediction);
  field("count", pair.count);
}

void fields(auto& field, QuantitySample& sample) {
  field("name", sample.name);
  field("truths", sample.truths);
  field("predictions", sample.predictions);
}

void fields(auto& field, WorstExample& example) {
  field("id", example.id);
  field("label", example.label);
  field("prediction", example.prediction);
  field("error", example.error);
  field("picture", example.picture);
  field("cells", example.cells);
}

void fields(auto& field, Assessment& assessment) {
  field("source", assessment.source);
  field("examples", assessment.examples);
  field("held_out", assessment.held_out);
  field("scores", assessment.scores);
  field("advice", assessment.advice);
  field("is_multi_label", assessment.is_multi_label);
  field("classes", assessment.classes);
  field("confusion", assessment.confusion);
  field("quantities", assessment.quantities);
  field("columns", assessment.columns);
  field("omitted_columns", assessment.omitted_columns);
  field("are_texts", assessment.are_texts);
  field("worst", assessment.worst);
}

}  // namespace
}  // namespace json_fields

std::string describe_assessed(const Assessment& assessment) {
  std::string all = fmt::format("{} {} example{}", count_text(static_cast<double>(assessment.held_out)),
                                assessment.source, assessment.held_out == 1 ? "" : "s");
  if (assessment.examples >= assessment.held_out) return all;
  return fmt::format("a sample of {} of the {}", count_text(static_cast<double>(assessment.examples)), all);
}

std::string assessment_json(const Assessment& assessment) {
  return json_fields::file_text(assessment, json_fields::assessment_version, -1);
}

Assessment parse_assessment(std::string_view text) {
  auto assessment = json_fields::parse_file<Assessment>(text, json_fields::assessment_version);
  for (const auto& [truth, prediction, count] : assessment.confusion) {
    if (std::min(truth, prediction) < 0 || std::max(truth, prediction) >= std::ssize(assessment.classes))
      fail("its confusion matrix has a class that it does not list");
  }
  for (const QuantitySample& sample : assessment.quantities) {
    if (sample.truths.size() != sample.predictions.size()) fail("it does not have a prediction for each true value");
  }
  for (const WorstExample& example : assessment.worst) {
    if (example.cells.size() != assessment.columns.size()) fail("an example does not have a cell for each column");
  }
  return assessment;
}

}  // namespace fulltilt
