// The parts of a report, as HTML. Each is empty if the report has nothing for it.
#pragma once

#include "profile/report.h"

namespace fulltilt {

std::string_view report_style();

std::string score_tiles(const Report& report);
std::string machine_tiles(const RunSummary& summary);
std::string baseline_card(const Assessment& assessment);
std::string mistake_cards(const Assessment& assessment);
std::string worst_examples_card(const Assessment& assessment);
std::string advice_card(const std::vector<Advice>& advice);
std::string curve_cards(const Report& report);
std::string time_cards(const RunSummary& summary);
std::string memory_cards(const Plan& plan);

// The arguments of `card` and `remark` are HTML, and are not escaped.

std::string card(std::string_view title, std::string_view body, bool is_wide = false);
std::string remark(std::string_view html);

/// Escapes the name of a class, and lets a line break after any underscore in it.
std::string class_html(std::string_view name);

/// "standardised units" for a loss that is in them, and otherwise nothing.
std::string_view units_of(const Report& report, std::string_view metric);

/// The curve of the metric called `name`, or null if there is none or it has no values.
const Curve* find_metric(const RunCurves& curves, std::string_view name);
/// The distinct names of the report's metrics, in order, and without the prefix "val_".
std::vector<std::string> charted_metrics(const Report& report);

}  // namespace fulltilt
