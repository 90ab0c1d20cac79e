// Line, scatter and bar charts as HTML and SVG that stretch to any width while their text keeps its size.
#pragma once

#include <span>
#include <string>

#include "profile/curve.h"

namespace fulltilt {

/// The number of colours in the style sheet. Higher colour numbers wrap around.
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
  /// The lengths of the bar's stacked segments. Segment i has colour i.
  std::vector<double> parts;
  std::string value;
  std::string remark{};
};

// The functions below return HTML, and escape all the text that they are given.

std::string legend(std::span<const LegendEntry> entries);
/// `x_name` labels the x axis, such as "epoch". A loss that spans a wide range gets a logarithmic y axis.
std::string line_chart(std::string_view title, std::string_view x_name, std::span<const ChartLine> lines, bool is_loss);
/// Both axes are the same, and a line shows where x equals y. Positive values that span a wide range get log axes.
std::string scatter_chart(std::string_view title, std::string_view x_name, std::span<const double> xs,
                          std::span<const double> ys);
/// The bars are scaled so that the whole width stands for `whole`, or for the longest bar if that is longer.
std::string bar_chart(std::span<const Bar> bars, double whole = 0);

}  // namespace fulltilt
