// A report's learning curves.
#include <fmt/core.h>

#include <algorithm>

#include "profile/charts.h"
#include "profile/report_parts.h"
#include "profile/text.h"

namespace fulltilt {
namespace {

constexpr std::string_view validation_prefix = "val_";
/// The style sheet's grey.
constexpr size_t neutral_colour = chart_colours - 1;

struct Chart {
  std::vector<ChartLine> lines;
  std::vector<LegendEntry> entries;
  bool has_gaps = false;

  void add_fold_entry(const RunCurves& curves, size_t colour) {
    if (curves.fold) entries.push_back({fmt::format("fold {}", *curves.fold), colour});
  }

  std::string html(std::string_view title, std::string_view x_name, bool is_loss) const {
    return fmt::format("{}{}{}", entries.empty() ? "" : legend(entries), line_chart(title, x_name, lines, is_loss),
                       has_gaps ? remark("Values that are not finite are left out.") : "");
  }
};

std::string step_card(const Report& report) {
  Chart chart;
  for (size_t i = 0; i < report.curves.size(); ++i) {
    const Curve& losses = report.curves[i].step_losses;
    if (losses.empty()) continue;
    // The bands of several folds would hide each other.
    chart.lines.push_back({.points = losses.smoothed_points(), .colour = i, .has_band = report.curves.size() == 1});
    chart.add_fold_entry(report.curves[i], i);
    chart.has_gaps = chart.has_gaps || losses.has_gaps();
  }
  if (chart.lines.empty()) return "";
  const std::string_view units = units_of(report, "loss");
  return card(fmt::format("loss per step <small>{}{}smoothed{}</small>", units, units.empty() ? "" : ", ",
                          chart.lines[0].has_band ? ", over the range of single steps" : ""),
              chart.html("loss per step", "step", true), true);
}

/// Folds differ by colour, and training is then dashed. Without folds, training and validation differ by colour.
std::string metric_card(const Report& report, const std::string& name) {
  Chart chart;
  bool has_pairs = false;
  for (size_t i = 0; i < report.curves.size(); ++i) {
    const RunCurves& curves = report.curves[i];
    const Curve* training = find_metric(curves, name);
    const Curve* validation = find_metric(curves, fmt::format("{}{}", validation_prefix, name));
    const bool has_both = training != nullptr && validation != nullptr;
    for (const Curve* curve : {training, validation}) {
      if (curve == nullptr) continue;
      const bool trains = curve == training;
      const size_t colour = curves.fold ? i : static_cast<size_t>(!trains);
      chart.lines.push_back({curve->points(), colour, curves.fold && has_both && trains});
      chart.has_gaps = chart.has_gaps || curve->has_gaps();
      if (!curves.fold && validation != nullptr)
        chart.entries.push_back(
            {fmt::format("{} {}", trains ? "training" : "validation", metric_text(curve->last_y())), colour});
    }
    if (training != nullptr || validation != nullptr) chart.add_fold_entry(curves, i);
    has_pairs = has_pairs || has_both;
  }
  if (report.folds != 0 && has_pairs) {
    chart.entries.push_back({"training", neutral_colour, true});
    chart.entries.push_back({"validation", neutral_colour});
  }
  const std::string_view units = units_of(report, name);
  return card(escaped_name(name) + (units.empty() ? "" : fmt::format(" <small>{}</small>", units)),
              chart.html(name, "epoch", name.ends_with("loss")));
}

}  // namespace

const Curve* find_metric(const RunCurves& curves, std::string_view name) {
  for (const MetricCurve& metric : curves.metrics) {
    if (metric.name == name && !metric.epochs.empty()) return &metric.epochs;
  }
  return nullptr;
}

std::vector<std::string> charted_metrics(const Report& report) {
  std::vector<std::string> names;
  for (const RunCurves& curves : report.curves) {
    for (const MetricCurve& metric : curves.metrics) {
      std::string name = metric.name.substr(metric.name.starts_with(validation_prefix) ? validation_prefix.size() : 0);
      if (!metric.epochs.empty() && std::ranges::find(names, name) == names.end()) names.push_back(std::move(name));
    }
  }
  return names;
}

std::string curve_cards(const Report& report) {
  std::string html = step_card(report);
  for (const std::string& name : charted_metrics(report)) html += metric_card(report, name);
  return html;
}

}  // namespace fulltilt
