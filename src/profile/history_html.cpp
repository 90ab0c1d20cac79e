// A report's curves and advice, for a notebook's cell.
#include <fmt/core.h>

#include "profile/report_parts.h"
#include "profile/text.h"

namespace fulltilt {
namespace {

/// Every selector is under one class. A notebook's theme need not be the system's, so the text and the background are
/// inherited, and each colour reads on both white and black.
constexpr std::string_view notebook_style = R"(
.fulltilt-history { max-width: 1100px; font: 14px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
.fulltilt-history .cards { display: flex; flex-wrap: wrap; gap: 10px }
.fulltilt-history .cards * { box-sizing: border-box; margin: 0; padding: 0; min-width: 0 }
.fulltilt-history .cards .card { display: block; flex: 1 1 340px; padding: 12px 14px; border: 1px solid #8885;
  border-radius: 8px; color: inherit; background: none }
.fulltilt-history .cards .wide { flex-basis: 100% }
.fulltilt-history .cards h3 { font-size: 14px; font-weight: 600; color: inherit }
.fulltilt-history .cards ul { list-style: none }
.fulltilt-history small, .fulltilt-history .remark, .fulltilt-history .legend { font-size: 12px; font-weight: 400 }
.fulltilt-history .c0 { color: #3b82e6 }
.fulltilt-history .c1 { color: #d96d1a }
.fulltilt-history .advice li { display: flex; flex-wrap: wrap; gap: 2px 12px; align-items: baseline }
.fulltilt-history .advice li + li { margin-top: 10px }
.fulltilt-history .advice code { padding: 1px 8px; border-radius: 5px; color: inherit; background: #8883 }
.fulltilt-history .advice p { flex-basis: 100%; white-space: pre-line }
.fulltilt-history .legend { display: flex; flex-wrap: wrap; gap: 0 16px }
.fulltilt-history .legend i { display: inline-block; width: 16px; height: 4px; margin-right: 6px;
  vertical-align: middle; background: currentColor }
.fulltilt-history .cards .plot { padding: 14px 10px 0; font-size: 12px }
.fulltilt-history .plot svg { overflow: visible }
.fulltilt-history .plot > svg { display: block; width: 100%; height: 160px }
.fulltilt-history .plot p { margin-top: 26px; text-align: center }
.fulltilt-history .plot line { stroke: #8884 }
.fulltilt-history .plot text { fill: currentColor; text-anchor: middle }
.fulltilt-history .plot .y { text-anchor: end }
.fulltilt-history .plot path { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round;
  vector-effect: non-scaling-stroke }
.fulltilt-history .plot .band { fill: currentColor; stroke-width: 1; opacity: .2 }
.fulltilt-history .plot circle { fill: currentColor }
)";

}  // namespace

std::string history_html(const std::vector<EpochValues>& metrics, std::span<const float> step_losses,
                         const std::vector<Advice>& advice, const std::string& notice) {
  Report report;
  RunCurves& curves = report.curves.emplace_back();
  double step = 0;
  for (const float loss : step_losses) curves.step_losses.add(++step, loss);
  for (const auto& [name, values] : metrics) {
    Curve& curve = curves.metrics.emplace_back(MetricCurve{name}).epochs;
    for (const auto& [epoch, value] : values) curve.add(static_cast<double>(epoch), value);
  }
  // A notebook would typeset the text between two dollar signs as mathematics, but for the last two classes.
  return fmt::format(
      "<div class=\"fulltilt-history tex2jax_ignore mathjax_ignore\">\n<style>{}</style>\n<div class=\"cards\">\n"
      "{}{}{}</div>\n</div>\n",
      notebook_style, notice.empty() ? "" : card("", escaped(notice), true), curve_cards(report), advice_card(advice));
}

}  // namespace fulltilt
