// Line and bar charts as HTML and SVG that stretch to any width while their text keeps its size.
#pragma once

#include <span>
#include <string>

#include "profile/curve.h"

namespace fulltilt {

/// How many the style sheet has. Higher numbers start over.
inline constexpr size_t chart_colours = 8;

struct LegendEntry {
  std::string label;
  size_t colour = 0;
  bool is_dashed = false;
};

struct ChartLine {
  std::vector<CurvePoint> points;
  size_t colour = 0;
  bool is_dashed = false;
  /// Whether to shade from each point's lowest value to its highest.
  bool has_band = false;
};

struct Bar {
  std::string label;
  /// They lie end to end, in the first colours.
  std::vector<double> parts;
  std::string value;
  std::string remark{};
};

// These escape all the text that they are given.

std::string legend(std::span<const LegendEntry> entries);
/// `x_name` is what is counted along it, such as "epoch". A loss that spans a wide range gets a logarithmic axis.
std::string line_chart(std::string_view title, std::string_view x_name, std::span<const ChartLine> lines, bool is_loss);
/// The longest bar has the whole width.
std::string bar_chart(std::span<const Bar> bars);

}  // namespace fulltilt
