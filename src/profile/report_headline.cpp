// A report's main figures: its scores beside a constant's, and its tiles.
#include <fmt/core.h>

#include <algorithm>

#include "profile/charts.h"
#include "profile/metric_goal.h"
#include "profile/report_parts.h"
#include "profile/text.h"

namespace fulltilt {
namespace {

constexpr size_t most_score_tiles = 8;

/// `share`, if it is finite, is drawn as a meter.
std::string tile(std::string_view label, std::string_view value, std::string_view detail, double share = NAN) {
  const std::string meter = std::isfinite(share) ? fmt::format(R"(<div><i class="c0" style="width:{:.1f}%"></i></div>)",
                                                               100 * std::clamp(share, 0.0, 1.0))
                                                 : "";
  const size_t space = std::min(value.find(' '), value.size());
  return fmt::format("<li><span>{}</span><p><b>{}</b>{}</p><small>{}</small>{}</li>\n", escaped(label, 48),
                     value.substr(0, space), value.substr(space), detail, meter);
}

std::string metric_tile(const Report& report, const std::string& name, double value, const std::string& detail) {
  const std::string_view units = units_of(report, name);
  return tile(name, metric_text(value), units.empty() ? detail : fmt::format("{}; {}", detail, units));
}

std::string fold_tiles(const Report& report) {
  const auto end = report.fold_scores.end();
  const auto mean = std::ranges::find(report.fold_scores, "mean", &FoldScores::fold);
  const auto spread = std::ranges::find(report.fold_scores, "spread", &FoldScores::fold);
  if (mean == end || spread == end) return "";
  const size_t folds = report.fold_scores.size() - 2;
  std::string html;
  for (size_t i = 0; i < std::min(report.score_names.size(), most_score_tiles); ++i) {
    html +=
        metric_tile(report, report.score_names[i], mean->scores[i],
                    folds == 1 ? "of one fold" : fmt::format("± {}, {} folds", metric_text(spread->scores[i]), folds));
  }
  return html;
}

std::string run_tiles(const Report& report) {
  // The history has no row for the weights that training began with.
  if (report.curves.empty() || report.kept_epoch == 0) return "";
  const RunCurves& curves = report.curves[0];
  std::string html;
  size_t count = 0;
  for (const std::string& name : charted_metrics(report)) {
    if (name == "learning_rate" || ++count > most_score_tiles) continue;
    const Curve* training = find_metric(curves, name);
    const Curve* validation = find_metric(curves, "val_" + name);
    const Curve& shown = validation != nullptr ? *validation : *training;
    const std::string label = validation != nullptr ? "val_" + name : name;
    if (report.kept_epoch) {
      html +=
          metric_tile(report, label, std::ranges::find(curves.metrics, label, &MetricCurve::name)->kept,
                      fmt::format("in epoch {}, which was kept", count_text(static_cast<double>(*report.kept_epoch))));
      continue;
    }
    html += metric_tile(report, label, shown.last_y(),
                        validation != nullptr && training != nullptr
                            ? fmt::format("{} in training", metric_text(training->last_y()))
                            : fmt::format("in epoch {}", count_text(shown.last_x())));
  }
  if (const Curve& steps = curves.step_losses; html.empty() && !steps.empty())
    return metric_tile(report, "loss", steps.last_y(), fmt::format("at step {}", count_text(steps.last_x())));
  return html;
}

/// The scores that should rise all have 1 as their best.
bool rises_to_one(const ComparedScore& score) { return goal_of(score.name) == Goal::maximize; }

std::string score_text(const ComparedScore& score, double value) {
  return rises_to_one(score) && std::abs(value) < 10 ? fmt::format("{:.4f}", value) : metric_text(value);
}

std::string comparison_table(const std::vector<ComparedScore>& scores) {
  std::string html = R"(<div class="table"><table><tr><th>score</th><th>model</th><th>constant</th>)"
                     R"(<th class="words">which is</th></tr>)";
  for (const ComparedScore& score : scores) {
    html += fmt::format("\n<tr><th>{}</th><td><b>{}</b></td><td>{}</td><td class=\"words soft\">{}</td></tr>",
                        escaped_name(score.name), score_text(score, score.model), score_text(score, score.constant),
                        escaped_name(score.rule));
  }
  return html + "</table></div>\n";
}

}  // namespace

std::string machine_tiles(const RunSummary& summary) {
  std::string html;
  if (const Progress& progress = summary.progress; summary.profile && progress.seconds > 0) {
    html += tile(
        "examples a second", count_text(static_cast<double>(progress.examples) / progress.seconds),
        fmt::format("{} steps in {}", count_text(static_cast<double>(progress.steps)), seconds_text(progress.seconds)));
    const double idle = std::max(1 - (progress.busy_seconds / progress.seconds), 0.0);
    html += tile("device idle", share_text(idle), "of the training loop", idle);
  }
  if (summary.profile && summary.profile->flops_per_second > 0) {
    const double flops = summary.profile->flops_per_second;
    const double peak = summary.profile->peak_flops_per_second.value_or(NAN);
    html += tile("arithmetic", flops_text(flops),
                 peak > 0 ? fmt::format("{} of {}", share_text(flops / peak), flops_text(peak)) : "peak not known",
                 flops / peak);
  }
  if (const Plan& plan = summary.plan; plan.peak_bytes > 0) {
    const uint64_t limit = plan.limit_bytes.value_or(0);
    const double share = limit > 0 ? static_cast<double>(plan.peak_bytes) / static_cast<double>(limit) : NAN;
    html += tile(plan.is_estimate ? "memory, estimated" : "peak memory", size_text(plan.peak_bytes),
                 limit > 0 ? fmt::format("{} of {}", share_text(share), size_text(limit)) : "no limit known", share);
  }
  return html;
}

std::string score_tiles(const Report& report) { return report.folds != 0 ? fold_tiles(report) : run_tiles(report); }

std::string baseline_card(const Assessment& assessment) {
  if (assessment.scores.empty()) return "";
  const ComparedScore& score = assessment.scores[0];
  std::vector<double> in_grey(chart_colours);
  in_grey.back() = score.constant;
  const std::vector<Bar> bars{{"this model", {score.model}, score_text(score, score.model)},
                              {"a constant", in_grey, score_text(score, score.constant)}};
  return fmt::format(
      "<div class=\"card verdict\">\n<div><h3>{} <small>{}</small></h3><p><b>{}</b> on {}</p>\n{}</div>\n"
      "<div>{}{}</div>\n</div>\n",
      escaped_name(score.name), rises_to_one(score) ? "higher is better" : "lower is better",
      score_text(score, score.model), escaped(describe_assessed(assessment)),
      bar_chart(bars, rises_to_one(score) ? 1 : 0), comparison_table(assessment.scores),
      remark("A constant ignores the inputs. It is fitted to the training labels, and scored on the same examples."));
}

}  // namespace fulltilt
