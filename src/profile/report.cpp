#include "profile/report.h"

#include <fmt/core.h>

#include "profile/length_advice.h"
#include "profile/report_parts.h"
#include "profile/text.h"

namespace fulltilt {
namespace {

std::string section(std::string_view title, std::string_view cards, std::optional<int64_t> fold = {}) {
  if (cards.empty()) return "";
  return fmt::format("<section>\n<h2>{}{}</h2>\n<div class=\"cards\">\n{}</div>\n</section>\n", title,
                     fold ? fmt::format(" <small>of fold {}</small>", *fold) : "", cards);
}

std::string subtitle(const Report& report) {
  std::string html;
  const auto add = [&](const std::string& fact) { html.append(html.empty() ? "" : " · ").append(fact); };
  if (report.summary) {
    const RunSummary& summary = *report.summary;
    if (!summary.model.empty()) add(escaped_name(summary.model));
    add(fmt::format("{} parameters", count_text(static_cast<double>(summary.parameters))));
    add(escaped_name(summary.device.name));
    if (summary.device.replicas > 1) add(fmt::format("{} replicas", summary.device.replicas));
    add(to_string(summary.device.precision));
    if (summary.plan.batch_size > 0) add(fmt::format("batch {}", summary.plan.batch_size));
  }
  if (report.folds != 0) add(fmt::format("{} folds", report.folds));
  return html;
}

std::string notices(const Report& report) {
  std::string html;
  const auto add = [&](std::string_view text) { html += fmt::format("<p class=\"notice\">{}</p>\n", escaped(text)); };
  if (!report.has_ended) add("This run has not ended. The report shows how far it has come.");
  if (report.kept_epoch == 0)
    add("No epoch beat the weights that training began with, so the model has those. The curves are not its scores.");
  for (const std::string& omission : report.omissions) add(omission);
  return html;
}

std::string scores_card(const Report& report) {
  if (report.fold_scores.empty()) return "";
  std::string html = "<div class=\"table\"><table>\n<tr><th>fold</th><th>examples</th>";
  for (const std::string& name : report.score_names) html += fmt::format("<th>{}</th>", escaped_name(name));
  for (const FoldScores& row : report.fold_scores) {
    const bool is_of_all = row.fold == "mean" || row.fold == "spread";
    html += fmt::format("</tr>\n<tr{}><th>{}</th><td>{}</td>", is_of_all ? " class=\"all\"" : "",
                        escaped_name(row.fold), is_of_all ? "" : count_text(row.examples));
    for (const double score : row.scores) html += fmt::format("<td>{}</td>", metric_text(score));
  }
  html += "</tr>\n</table></div>\n";
  html += remark(
      fmt::format("Each fold is scored on the examples that it held out. The spread is the standard deviation.{}",
                  report.is_loss_standardised ? " The loss is in standardised units." : ""));
  return card("", html, true);
}

std::string settings_card(const Report& report) {
  std::string html;
  const auto add = [&](std::string_view name, std::string_view text) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>\n", escaped_name(name), escaped(text));
  };
  if (report.summary) {
    const DeviceInfo& device = report.summary->device;
    add("device", device.description.empty() ? device.name : fmt::format("{}, {}", device.name, device.description));
    if (report.summary->steps_per_execution > 0)
      add("steps_per_execution", fmt::format("{}", report.summary->steps_per_execution));
  }
  for (const auto& [name, text] : report.settings) add(name, text);
  return html.empty() ? "" : card("", fmt::format("<dl>\n{}</dl>\n", html), true);
}

std::string tile_row(const std::string& tiles) {
  return tiles.empty() ? "" : fmt::format("<ul class=\"tiles\">\n{}</ul>\n", tiles);
}

/// A run with no assessment, such as one of Python's `fit`, gets the advice that its curves allow.
std::vector<Advice> model_advice(const Report& report) {
  if (report.assessment) return report.assessment->advice;
  if (!report.has_ended) return {};
  const auto callbacks = report.settings.find("callbacks");
  const bool stops_by_itself =
      callbacks != report.settings.end() && callbacks->second.find("stop_at_convergence") != std::string::npos;
  std::vector<LearningHistory> runs;
  for (const RunCurves& curves : report.curves) {
    LearningHistory& run = runs.emplace_back(LearningHistory{{}, curves.kept_epoch, stops_by_itself});
    for (const MetricCurve& metric : curves.metrics) {
      for (const CurvePoint& point : metric.epochs.points()) run.metrics[metric.name][std::llround(point.x)] = point.y;
    }
  }
  const std::optional<Advice> advice = advise_on_length(runs, false);
  return advice ? std::vector{*advice} : std::vector<Advice>();
}

/// The model comes before its speed.
std::string sections_of(const Report& report) {
  const std::optional<RunSummary>& summary = report.summary;
  std::string html = section("Advice", advice_card(model_advice(report)));
  if (report.assessment) {
    html += section("Predictions", mistake_cards(*report.assessment));
    html += section("Worst examples", worst_examples_card(*report.assessment));
  }
  html += section("Fold scores", scores_card(report));
  html += section("Learning curves", (report.assessment ? tile_row(score_tiles(report)) : "") + curve_cards(report));
  if (summary) {
    html += section("Time",
                    (report.assessment ? tile_row(machine_tiles(*summary)) : "") +
                        advice_card(summary->profile ? summary->profile->advice : summary->plan.advice) +
                        time_cards(*summary),
                    report.described_fold);
    html += section("Memory", memory_cards(summary->plan), report.described_fold);
  }
  return html + section("Settings", settings_card(report), report.described_fold);
}

std::string headline(const Report& report) {
  if (report.assessment) return baseline_card(*report.assessment);
  return tile_row(score_tiles(report) + (report.summary ? machine_tiles(*report.summary) : ""));
}

}  // namespace

std::string class_html(std::string_view name) {
  std::string html;
  for (const char c : escaped_name(name)) html += c == '_' ? "_<wbr>" : std::string_view(&c, 1);
  return html;
}

std::string_view units_of(const Report& report, std::string_view metric) {
  return report.is_loss_standardised && (metric == "loss" || metric == "val_loss") ? "standardised units" : "";
}

std::string card(std::string_view title, std::string_view body, bool is_wide) {
  return fmt::format("<div class=\"card{}\">\n{}{}</div>\n", is_wide ? " wide" : "",
                     title.empty() ? "" : fmt::format("<h3>{}</h3>\n", title), body);
}

std::string remark(std::string_view html) { return fmt::format("<p class=\"remark\">{}</p>\n", html); }

std::string advice_card(const std::vector<Advice>& advice) {
  std::string html;
  for (const Advice& item : advice) {
    const bool has_gain = std::isfinite(item.gain) && item.gain >= 1.005;
    const int decimals = item.gain < 1.095 ? 2 : item.gain < 9.95 ? 1 : 0;
    html += fmt::format("<li><code>{}</code>{}<p>{}</p></li>\n", escaped_name(item.code),
                        has_gain ? fmt::format("<b>about {:.{}f}× as fast</b>", item.gain, decimals) : "",
                        escaped(item.message));
  }
  return html.empty() ? "" : card("", fmt::format("<ul class=\"advice\">\n{}</ul>\n", html), true);
}

std::string report_html(const Report& report) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{0} · Fulltilt</title>
<style>{1}</style>
</head>
<body>
<header>
<p class="brand">Fulltilt run</p>
<h1>{0}</h1>
<p class="facts">{2}</p>
{3}{4}</header>
<main>
{5}</main>
</body>
</html>
)",
                     escaped_name(report.name), report_style(), subtitle(report), notices(report), headline(report),
                     sections_of(report));
}

}  // namespace fulltilt
