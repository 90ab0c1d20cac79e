#include "profile/length_advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "profile/metric_goal.h"
#include "profile/text.h"

namespace fulltilt {
namespace {

using Series = std::map<int64_t, double>;

// Changes of the validation loss, as shares of it. They are given as shares too, which hold in any units.
/// Over the last half of a run, and its last quarter. A rate that decays to 0 flattens the end of any curve.
constexpr double notable_fall = 0.03;
constexpr double notable_late_fall = 0.003;
constexpr double notable_rise = 0.1;
/// A rise that is worth saying even if a metric still improves.
constexpr double steep_rise = 0.5;
/// A loss that has nearly vanished may halve or double to no effect, so a change is also held against its first value.
constexpr double least_change = 0.01;

/// The epoch before `end` with the lowest value, and that value. There must be one.
std::pair<int64_t, double> lowest_before(const Series& series, int64_t end) {
  return *std::ranges::min_element(series.begin(), series.lower_bound(end), {}, &Series::value_type::second);
}

bool is_notable(const Series& loss, double change, double from, double share) {
  return change > share * std::abs(from) && change > least_change * std::abs(loss.begin()->second);
}

bool has_no_mistakes(const LearningHistory& run) {
  return std::ranges::any_of(run.metrics, [](const auto& entry) {
    const auto& [name, series] = entry;
    return name.starts_with("val_") && name.ends_with("accuracy") && name.find("top_k") == std::string::npos &&
           !series.empty() && series.rbegin()->second == 1;
  });
}

/// A classifier's loss rises with its confidence in its mistakes, often while it makes ever fewer.
bool has_metric_at_its_best(const LearningHistory& run) {
  return std::ranges::any_of(run.metrics, [](const auto& entry) {
    const auto& [name, series] = entry;
    if (!name.starts_with("val_") || goal_of(name) == Goal::by_name || series.empty()) return false;
    const auto [lowest, highest] = std::ranges::minmax(series | std::views::values);
    return lowest < highest && series.rbegin()->second == (goal_of(name) == Goal::maximize ? highest : lowest);
  });
}

std::optional<Advice> still_improving(const LearningHistory& run, const Series& loss, bool names_flags) {
  const auto [epochs, last] = *loss.rbegin();
  if (run.kept_epoch.value_or(epochs) != epochs || has_no_mistakes(run)) return std::nullopt;
  const auto before_last = [&](int64_t count) { return lowest_before(loss, std::prev(loss.end(), count)->first); };
  const auto [before, earlier] = before_last((std::ssize(loss) + 1) / 2);
  const double late = before_last(std::max<int64_t>(std::ssize(loss) / 4, 1)).second;
  if (!is_notable(loss, earlier - last, earlier, notable_fall) || late - last <= notable_late_fall * std::abs(late) ||
      last - before_last(1).second > notable_late_fall * std::abs(last))
    return std::nullopt;
  return Advice{"still-improving",
                fmt::format("The validation loss fell by {} from epoch {} to epoch {}, the last. Train for longer{}.",
                            share_text((earlier - last) / std::abs(earlier)), before, epochs,
                            names_flags ? fmt::format(", as with --epochs {}", 3 * epochs) : "")};
}

std::optional<Advice> overfitting(const LearningHistory& run, const Series& loss, bool names_flags) {
  const auto [epochs, last] = *loss.rbegin();
  const auto [best, lowest] = lowest_before(loss, epochs);
  const auto training = run.metrics.find("loss");
  if (run.kept_epoch || training == run.metrics.end() || !training->second.contains(best) ||
      !(training->second.rbegin()->second < training->second.at(best)))
    return std::nullopt;
  // One bad epoch may be noise.
  const double rise = std::min(last, std::next(loss.rbegin())->second) - lowest;
  if (!is_notable(loss, rise, lowest, has_metric_at_its_best(run) ? steep_rise : notable_rise)) return std::nullopt;
  return Advice{
      "overfitting",
      fmt::format("The validation loss was lowest in epoch {}, and was {} higher in epoch {}, the last, while "
                  "the training loss fell. {} keep the best epoch's weights. More data or augmentation would "
                  "also help.",
                  best, share_text((last - lowest) / std::abs(lowest)), epochs,
                  names_flags ? "Pass --early-stop 3 to" : "Stop early, and")};
}

std::optional<Advice> advice_for(const LearningHistory& run, bool names_flags) {
  const auto found = run.metrics.find("val_loss");
  if (run.stops_by_itself || found == run.metrics.end()) return std::nullopt;
  const Series& loss = found->second;
  if (loss.size() < 2 || !std::ranges::all_of(loss, [](const auto& entry) { return std::isfinite(entry.second); }))
    return std::nullopt;
  const std::optional<Advice> longer = still_improving(run, loss, names_flags);
  return longer ? longer : overfitting(run, loss, names_flags);
}

}  // namespace

std::optional<Advice> advise_on_length(const std::vector<LearningHistory>& runs, bool names_flags) {
  std::map<std::string, std::vector<Advice>> by_code;
  for (const LearningHistory& run : runs) {
    if (const std::optional<Advice> advice = advice_for(run, names_flags)) by_code[advice->code].push_back(*advice);
  }
  for (const auto& [code, all] : by_code) {
    if (2 * all.size() <= runs.size()) continue;
    if (runs.size() == 1) return all[0];
    return Advice{
        code, fmt::format("In {} of {} folds, as in the first of them: {}", all.size(), runs.size(), all[0].message)};
  }
  return std::nullopt;
}

}  // namespace fulltilt
