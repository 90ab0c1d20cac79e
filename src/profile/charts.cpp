#include "profile/charts.h"

#include <fmt/core.h>

#include <algorithm>

#include "profile/text.h"

namespace fulltilt {
namespace {

struct Range {
  double low = INFINITY;
  double high = -INFINITY;

  void include(double value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

struct Tick {
  double value;
  std::string label;
};

struct Axis {
  Range range;
  bool is_logarithmic = false;
  std::vector<Tick> ticks{};

  /// The position of `value` on the axis, from 0 at the low end to 100 at the high end.
  double percent(double value) const {
    if (is_logarithmic) return 100 * std::log(value / range.low) / std::log(range.high / range.low);
    return 100 * (value - range.low) / (range.high - range.low);
  }
};

/// The least of 1, 2 and 5 times a power of ten that is not below `least`.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  return power * (least <= power ? 1 : least <= 2 * power ? 2 : least <= 5 * power ? 5 : 10);
}

/// Adds a margin to a range whose ends are equal or nearly so.
Range widened(Range range, double least_margin) {
  const double size = std::max(std::abs(range.low), std::abs(range.high));
  if (range.high - range.low > std::max(size * 1e-6, 1e-100)) return range;
  const double margin = std::max(least_margin, size > 1e-100 ? size / 10 : 1);
  return {range.low - margin, range.high + margin};
}

std::string short_count(double count) {
  if (count >= 1e6) return fmt::format("{:g}M", count / 1e6);
  return count >= 1e4 ? fmt::format("{:g}k", count / 1e3) : count_text(count);
}

Axis count_axis(Range range) {
  Axis axis{widened(range, 0.5)};
  const double step = std::max(1.0, round_step((axis.range.high - axis.range.low) / 6));
  // Steps count from 1, and a long run's axis looks cut without its 0.
  if (axis.range.low > 0 && axis.range.low < step / 10) axis.range.low = 0;
  // A curve's last point is the mean of several steps, and so falls just short of a round number.
  if (const double end = std::ceil(axis.range.high / step) * step; end - axis.range.high < step / 20)
    axis.range.high = end;
  const double first = std::ceil(axis.range.low / step);
  for (int i = 0; (first + i) * step <= axis.range.high; ++i)
    axis.ticks.push_back({(first + i) * step, short_count((first + i) * step)});
  return axis;
}

Axis logarithmic_axis(Range range) {
  Axis axis{{range.low / 1.1, range.high * 1.1}, true};
  const auto first = static_cast<int>(std::floor(std::log10(axis.range.low)));
  const double decades = std::log10(axis.range.high / axis.range.low);
  const auto stride = static_cast<int>(std::ceil(decades / 6));
  for (int exponent = first; exponent <= first + decades + 1; exponent += stride) {
    for (const int digit : {1, 2, 5}) {
      const double value = digit * std::pow(10, exponent);
      if ((digit == 1 || decades < 2.5) && value >= axis.range.low && value <= axis.range.high)
        axis.ticks.push_back({value, fmt::format("{:g}", value)});
    }
  }
  return axis;
}

Axis linear_axis(Range range) {
  range = widened(range, 0);
  const double step = round_step((range.high - range.low) / 5);
  const double first = std::floor(range.low / step);
  const double last = std::ceil(range.high / step);
  const auto exponent = [](double value) { return static_cast<int>(std::floor(std::log10(value) + 1e-9)); };
  const int top = exponent(std::max(-first, last) * step);
  Axis axis{{first * step, last * step}};
  for (int i = 0; first + i <= last; ++i) {
    const double value = (first + i) * step;
    const bool is_plain = (top >= -4 && top < 6) || value == 0;
    axis.ticks.push_back({value, is_plain ? fmt::format("{:.{}f}", value, top < -4 ? 0 : std::max(0, -exponent(step)))
                                          : fmt::format("{:.{}g}", value, top - exponent(step) + 1)});
  }
  return axis;
}

struct Plot {
  Axis x;
  Axis y;

  void add_vertex(std::string& path, bool starts, double at, double value) const {
    path += fmt::format("{}{:.0f} {:.0f}", starts ? 'M' : ' ', 20 * x.percent(at), 1000 - (10 * y.percent(value)));
  }

  std::string grid() const {
    std::string svg;
    for (const Tick& tick : y.ticks) {
      svg += fmt::format(R"(<line x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                         R"(<text class="y" x="-8" y="{0:.2f}%" dy=".35em">{1}</text>)",
                         100 - y.percent(tick.value), tick.label);
    }
    for (const Tick& tick : x.ticks)
      svg += fmt::format(R"(<text x="{:.2f}%" y="100%" dy="20">{}</text>)", x.percent(tick.value), tick.label);
    return svg;
  }

  /// The axes around `svg`.
  std::string frame(std::string_view classes, std::string_view title, std::string_view x_html,
                    std::string_view svg) const {
    size_t label_width = 0;
    for (const Tick& tick : y.ticks) label_width = std::max(label_width, tick.label.size());
    return fmt::format(R"(<div class="{}" style="padding-left:calc({}ch + 8px);"><svg role="img" aria-label="{}">{}{})"
                       "</svg><p>{}{}</p></div>\n",
                       classes, label_width, escaped_name(title), grid(), svg, x_html,
                       y.is_logarithmic ? " · values on a log scale" : "");
  }

  /// Appends one unbroken run of points to `path`. All the points must be finite.
  void add_stretch(std::string& path, std::span<const CurvePoint> points, bool is_band) const {
    for (const CurvePoint& point : points)
      add_vertex(path, &point == points.data(), point.x, is_band ? point.high : point.y);
    for (size_t i = points.size(); is_band && i-- > 0;) add_vertex(path, false, points[i].x, points[i].low);
  }

  std::string path(const ChartLine& line, bool is_band) const {
    std::string vertices;
    const std::span<const CurvePoint> points = line.points;
    for (size_t start = 0, end = 0; end <= points.size(); ++end) {
      if (end < points.size() && !std::isnan(points[end].y)) continue;
      add_stretch(vertices, points.subspan(start, end - start), is_band);
      start = end + 1;
    }
    return fmt::format(R"(<path class="c{}{}" d="{}"/>)", line.colour % chart_colours,
                       is_band          ? " band"
                       : line.is_dashed ? " dashed"
                                        : "",
                       vertices);
  }

  /// Draws a dot on each point of a short line, and on any point that has no neighbour to be joined to.
  std::string dots(const ChartLine& line, std::string_view x_name) const {
    constexpr size_t most_dots = 24;
    const std::vector<CurvePoint>& points = line.points;
    const auto is_drawn = [&](size_t i) { return i < points.size() && !std::isnan(points[i].y); };
    std::string svg;
    for (size_t i = 0; i < points.size(); ++i) {
      if (!is_drawn(i) || (points.size() > most_dots && ((i > 0 && is_drawn(i - 1)) || is_drawn(i + 1)))) continue;
      svg += fmt::format(R"(<circle class="c{}{}" cx="{:.2f}%" cy="{:.2f}%" r="3"><title>{} {}: {}</title></circle>)",
                         line.colour % chart_colours, line.is_dashed ? " hollow" : "", x.percent(points[i].x),
                         100 - y.percent(points[i].y), x_name, count_text(points[i].x), metric_text(points[i].y));
    }
    return svg;
  }
};

double length_of(double part) { return std::isfinite(part) && part > 0 ? part : 0; }

}  // namespace

std::string legend(std::span<const LegendEntry> entries) {
  std::string html;
  for (const LegendEntry& entry : entries) {
    html += fmt::format(R"(<li><i class="c{}{}"></i>{}</li>)", entry.colour % chart_colours,
                        entry.is_dashed ? " dashed" : "", escaped_name(entry.label));
  }
  return fmt::format("<ul class=\"legend\">{}</ul>\n", html);
}

std::string line_chart(std::string_view title, std::string_view x_name, std::span<const ChartLine> lines,
                       bool is_loss) {
  Range xs;
  Range ys;
  Range means;
  for (const ChartLine& line : lines) {
    for (const CurvePoint& point : line.points) {
      xs.include(point.x);
      if (std::isnan(point.y)) continue;
      means.include(point.y);
      ys.include(point.y);
      ys.include(line.has_band ? point.low : point.y);
      ys.include(line.has_band ? point.high : point.y);
    }
  }
  if (ys.low > ys.high) return "<p class=\"remark\">There is no finite value to draw.</p>\n";
  const bool is_logarithmic = is_loss && ys.low > 1e-100 && means.high > 30 * means.low;
  const Plot plot{count_axis(xs), is_logarithmic ? logarithmic_axis(ys) : linear_axis(ys)};
  const std::string x_html = escaped_name(x_name);
  std::string bands;
  std::string paths;
  std::string dots;
  for (const ChartLine& line : lines) {
    if (line.has_band) bands += plot.path(line, true);
    paths += plot.path(line, false);
    dots += plot.dots(line, x_html);
  }
  return plot.frame(
      "plot", title, x_html,
      fmt::format(R"(<svg viewBox="0 0 2000 1000" preserveAspectRatio="none">{}{}</svg>{})", bands, paths, dots));
}

std::string scatter_chart(std::string_view title, std::string_view x_name, std::span<const double> xs,
                          std::span<const double> ys) {
  const auto is_drawn = [&](size_t i) { return std::abs(xs[i]) < 1e100 && std::abs(ys[i]) < 1e100; };
  Range range;
  for (size_t i = 0; i < xs.size(); ++i) {
    if (!is_drawn(i)) continue;
    range.include(xs[i]);
    range.include(ys[i]);
  }
  if (range.low > range.high) return "<p class=\"remark\">There is no finite value to draw.</p>\n";
  const Axis axis = range.low > 1e-100 && range.high > 100 * range.low ? logarithmic_axis(range) : linear_axis(range);
  std::string svg = R"(<line class="exact" y1="100%" x2="100%"/>)";
  for (size_t i = 0; i < xs.size(); ++i) {
    if (is_drawn(i))
      svg +=
          fmt::format(R"(<circle cx="{:.1f}%" cy="{:.1f}%" r="2.5"/>)", axis.percent(xs[i]), 100 - axis.percent(ys[i]));
  }
  return Plot{axis, axis}.frame("plot scatter", title, escaped_name(x_name), svg);
}

std::string bar_chart(std::span<const Bar> bars, double whole) {
  double longest = whole;
  for (const Bar& bar : bars) {
    double length = 0;
    for (const double part : bar.parts) length += length_of(part);
    longest = std::max(longest, length);
  }
  std::string html;
  for (const Bar& bar : bars) {
    html += fmt::format(R"(<li><span>{}</span><small>{}</small><b>{}</b><div>)", escaped(bar.label, 64),
                        escaped_name(bar.remark), escaped_name(bar.value));
    for (size_t i = 0; i < bar.parts.size(); ++i) {
      if (length_of(bar.parts[i]) > 0)
        html += fmt::format(R"(<i class="c{}" style="width:{:.2f}%"></i>)", i, 100 * (bar.parts[i] / longest));
    }
    html += "</div></li>\n";
  }
  return fmt::format("<ul class=\"bars\">\n{}</ul>\n", html);
}

}  // namespace fulltilt
