// The examples that a model gets most wrong, with their pictures, texts or cells.
#include <fmt/core.h>

#include "profile/report_parts.h"
#include "profile/text.h"

namespace fulltilt {
namespace {

std::string gallery(const std::vector<WorstExample>& examples) {
  std::string html;
  for (const WorstExample& example : examples) {
    const std::string picture = example.picture.empty() ? ""
                                                        : fmt::format(R"(<img alt="" src="data:image/jpeg;base64,{}">)",
                                                                      escaped(example.picture, SIZE_MAX));
    html += fmt::format(
        "<li><div>{}</div><p><span>label</span> <b>{}</b></p><p><span>predicted</span> <b>{}</b></p>"
        "<small>{}</small><small title=\"{}\">{}</small></li>\n",
        picture, class_html(example.label), class_html(example.prediction), escaped_name(example.error),
        escaped(example.id), escaped(example.id, 22));
  }
  return fmt::format("<ul class=\"gallery\">\n{}</ul>\n", html);
}

std::string example_table(const Assessment& assessment) {
  std::string html = fmt::format(R"(<div class="table"><table class="examples {}"><tr><th>id</th><th>label</th>)"
                                 "<th>predicted</th>",
                                 assessment.are_texts ? "texts" : "cells");
  for (const std::string& column : assessment.columns) html += fmt::format("<th>{}</th>", escaped(column, 40));
  for (const WorstExample& example : assessment.worst) {
    html += fmt::format("</tr>\n<tr><th>{}</th><td><b>{}</b></td><td><b>{}</b><small>{}</small></td>",
                        escaped(example.id, 40), class_html(example.label), class_html(example.prediction),
                        escaped_name(example.error));
    for (const std::string& cell : example.cells) html += fmt::format("<td>{}</td>", escaped(cell));
  }
  return html + "</tr></table></div>\n";
}

}  // namespace

std::string worst_examples_card(const Assessment& assessment) {
  if (assessment.worst.empty()) return "";
  const std::string more = assessment.omitted_columns > 0
                               ? fmt::format(" Of the columns, {} more are not shown.", assessment.omitted_columns)
                               : "";
  return card("",
              (assessment.worst[0].picture.empty() ? example_table(assessment) : gallery(assessment.worst)) +
                  remark(fmt::format("The largest errors among {}. Look for wrong labels here first.{}",
                                     escaped(describe_assessed(assessment)), more)),
              true);
}

}  // namespace fulltilt
