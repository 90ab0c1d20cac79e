// Where a model goes wrong: its confusion matrix, its scores by class, and its predicted values against the true ones.
#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "profile/charts.h"
#include "profile/report_parts.h"
#include "profile/text.h"

namespace fulltilt {
namespace {

/// Of more classes than fit a matrix, the table shows so many, and folds away the others, up to a limit.
constexpr size_t weakest_classes = 15;
constexpr size_t most_listed_classes = 500;

double share_of(int64_t part, double whole) { return whole > 0 ? static_cast<double>(part) / whole : NAN; }
double share_of(int64_t part, int64_t whole) { return share_of(part, static_cast<double>(whole)); }

double f1_of(const ClassTally& tally) {
  return 2 * share_of(tally.right, static_cast<double>(tally.examples) + static_cast<double>(tally.predicted));
}

std::string whole_text(int64_t count) { return count_text(static_cast<double>(count)); }

std::string matrix_cell(int64_t count, const ClassTally& truth, bool is_right) {
  if (count <= 0) return "<td></td>";
  // The root keeps the rare mistakes visible.
  const double depth = 0.08 + (0.62 * std::sqrt(std::fmin(share_of(count, truth.examples), 1)));
  return fmt::format(R"(<td class="{}" style="--depth:{:.2f}">{}</td>)", is_right ? "right" : "wrong", depth,
                     whole_text(count));
}

std::string matrix_card(const Assessment& assessment) {
  const std::vector<ClassTally>& classes = assessment.classes;
  const size_t size = classes.size();
  std::vector<int64_t> counts(size * size);
  for (const auto& [truth, prediction, count] : assessment.confusion) counts[(truth * size) + prediction] = count;
  const bool are_long =
      std::ranges::any_of(classes, [&](const ClassTally& tally) { return tally.name.size() * size > 44; });
  std::string html =
      fmt::format(R"(<div class="table"><table class="matrix{}"><tr><td></td>)", are_long ? " long" : "");
  for (const ClassTally& tally : classes) html += fmt::format("<th><span>{}</span></th>", escaped(tally.name, 24));
  for (size_t row = 0; row < size; ++row) {
    html += fmt::format("</tr>\n<tr><th>{}</th>", escaped(classes[row].name, 24));
    for (size_t column = 0; column < size; ++column)
      html += matrix_cell(counts[(row * size) + column], classes[row], row == column);
  }
  return card("Confusion matrix", html + "</tr></table></div>\n" +
                                      remark("A row is a true class, and a column a predicted one. The shade shows "
                                             "the share of the row."));
}

std::string pairs_card(const Assessment& assessment) {
  std::string html;
  for (const auto& [truth, prediction, count] : assessment.confusion) {
    const ClassTally& tally = assessment.classes[truth];
    html += fmt::format("\n<tr><td class=\"words\">{}</td><td class=\"words\">{}</td><td>{}</td><td>{}</td></tr>",
                        class_html(tally.name), class_html(assessment.classes[prediction].name), whole_text(count),
                        share_text(share_of(count, tally.examples)));
  }
  if (html.empty()) return "";
  return card("Most confused classes",
              fmt::format(R"(<div class="table"><table><tr><th>true</th><th class="words">predicted</th><th>times</th>)"
                          "<th>share</th></tr>{}</table></div>\n{}",
                          html, remark("The share is of the true class's examples.")));
}

std::string class_table(std::span<const ClassTally> classes, std::string_view noun) {
  std::string html = fmt::format(R"(<div class="table"><table><tr><th>{}</th><th>examples</th><th>precision</th>)"
                                 "<th>recall</th><th>F1</th><td></td></tr>",
                                 noun);
  const auto figure = [](double share) { return std::isfinite(share) ? fmt::format("{:.3f}", share) : "–"; };
  for (const ClassTally& tally : classes) {
    html += fmt::format(
        "\n<tr><td class=\"words\">{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td>"
        R"(<td class="meter"><div><i class="c0" style="width:{:.0f}%"></i></div></td></tr>)",
        class_html(tally.name), whole_text(tally.examples), figure(share_of(tally.right, tally.predicted)),
        figure(share_of(tally.right, tally.examples)), figure(f1_of(tally)),
        100 * std::fmin(std::fmax(f1_of(tally), 0), 1));
  }
  return html + "</table></div>\n";
}

std::string classes_card(const Assessment& assessment) {
  const std::string_view noun = assessment.is_multi_label ? "label" : "class";
  std::vector<ClassTally> classes = assessment.classes;
  if (classes.size() <= most_classes_in_matrix)
    return card(fmt::format("Scores by {}", noun), class_table(classes, noun));
  std::ranges::stable_sort(classes, {}, [](const ClassTally& tally) { return std::fmin(f1_of(tally), 1); });
  const size_t count = classes.size();
  const std::span listed = std::span(classes).first(std::min(count, most_listed_classes));
  return card(
      fmt::format("Scores by {} <small>the weakest of {}</small>", noun, count_text(static_cast<double>(count))),
      fmt::format("{}<details><summary>{} more</summary>\n{}</details>\n",
                  class_table(listed.first(weakest_classes), noun), listed.size() - weakest_classes,
                  class_table(listed.subspan(weakest_classes), noun)));
}

std::string quantity_card(const QuantitySample& sample, int64_t examples) {
  const int64_t drawn = std::ssize(sample.truths);
  return card(
      fmt::format("Predicted against true <small>{}</small>", escaped_name(sample.name)),
      scatter_chart("predicted against true", "true value across, prediction up", sample.truths, sample.predictions) +
          remark(fmt::format(
              "A point on the line is exact, and one above it is predicted too high.{}",
              drawn < examples ? fmt::format(" {} examples are drawn, at random.", whole_text(drawn)) : "")));
}

}  // namespace

std::string mistake_cards(const Assessment& assessment) {
  std::string html;
  if (!assessment.classes.empty()) {
    if (!assessment.is_multi_label)
      html += assessment.classes.size() <= most_classes_in_matrix ? matrix_card(assessment) : pairs_card(assessment);
    html += classes_card(assessment);
  }
  for (const QuantitySample& sample : assessment.quantities) html += quantity_card(sample, assessment.examples);
  return html;
}

}  // namespace fulltilt
