// The parts of a report, as HTML. Each is empty if the report has nothing for it.
#pragma once

#include "profile/report.h"

namespace fulltilt {

std::string_view report_style();

std::string headline_tiles(const Report& report);
std::string curve_cards(const Report& report);
std::string time_cards(const RunSummary& summary);
std::string memory_cards(const Plan& plan);

// These take HTML, not text.

std::string card(std::string_view title, std::string_view body, bool is_wide = false);
std::string remark(std::string_view html);

/// Null if there is none, or it has no values.
const Curve* find_figure(const RunCurves& curves, std::string_view name);
/// Each once, in order, and without any "val_".
std::vector<std::string> figure_names(const Report& report);

}  // namespace fulltilt
