#include "data/records/embedded_features.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numbers>

#include "core/check.h"
#include "formats/quantities.h"

namespace fulltilt {
namespace {

/// A column's entries begin with one for rare and unseen categories, and one for missing cells.
constexpr int64_t special_entries = 2;
/// A scaled number approaches this size and never reaches it, so no outlier can swamp the other columns.
constexpr double scaled_bound = 3;
/// A value needs so many rows for an embedding of its own.
constexpr int64_t fewest_level_examples = 10;
/// A day is named in two ways, as "4 July" and as "the fourth Thursday of November". Each has an entry for missing too.
constexpr std::array<int64_t, 2> calendar_entries{1 + (12 * 31), 1 + (12 * 5 * 7)};

bool is_time_of_day(const FeatureEncoding& feature) { return feature.unit.value_or("").starts_with("h:mm"); }

std::chrono::sys_days day_of(double days) {
  // A time of day may be any number of hours, and the calendar's arithmetic must not overflow.
  constexpr double farthest_day = 1e7;
  return std::chrono::sys_days{
      std::chrono::days(std::lround(std::clamp(std::floor(days), -farthest_day, farthest_day)))};
}

/// See `calendar_entries`.
std::array<int64_t, 2> calendar_days(double days) {
  const std::chrono::year_month_day date(day_of(days));
  const int64_t month = static_cast<unsigned>(date.month()) - 1;
  const int64_t day = static_cast<unsigned>(date.day()) - 1;
  const int64_t weekday = std::chrono::weekday(day_of(days)).c_encoding();
  return {1 + (month * 31) + day, 1 + (((month * 5) + (day / 7)) * 7) + weekday};
}

/// How far through the cycle a date or a time is, from 0 to below 1. Cycles of days do not count the time of day.
double phase_of(Cycle cycle, const FeatureEncoding& feature, double number) {
  namespace chrono = std::chrono;
  const double days = is_time_of_day(feature) ? number / 24 : number;
  const chrono::sys_days day = day_of(days);
  const chrono::year_month_day date(day);
  switch (cycle) {
    case Cycle::day: return days - std::floor(days);
    case Cycle::week: return (chrono::weekday(day).iso_encoding() - 1) / 7.0;
    case Cycle::month: return (static_cast<unsigned>(date.day()) - 1) / 31.0;
    case Cycle::year:
      return static_cast<double>((day - chrono::sys_days(date.year() / 1 / 1)).count()) /
             (date.year().is_leap() ? 366 : 365);
  }
  fault("unknown cycle");
}

/// Knots are evenly spaced from 0 to 1, and a number between two is interpolated.
double place_among(const std::vector<double>& knots, double number) {
  if (knots.size() < 2) return 0.5;
  const auto above = std::upper_bound(knots.begin() + 1, knots.end() - 1, number);
  const double within = std::clamp((number - above[-1]) / (above[0] - above[-1]), 0.0, 1.0);
  return (static_cast<double>(above - knots.begin() - 1) + within) / static_cast<double>(knots.size() - 1);
}

double quantile(const std::vector<double>& sorted, double share) {
  return sorted[std::llround(share * static_cast<double>(sorted.size() - 1))];
}

std::vector<double> distinct(std::vector<double> sorted) {
  sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());
  return sorted;
}

/// The distinct values that occur often enough for an embedding of their own.
std::vector<double> common_among(const std::vector<double>& sorted) {
  const size_t fewest = std::max<size_t>(fewest_level_examples, sorted.size() / 1000);
  std::vector<double> common;
  for (size_t i = 0; i + fewest <= sorted.size(); ++i) {
    if (sorted[i] == sorted[i + fewest - 1]) common.push_back(sorted[i]);
  }
  return distinct(common);
}

/// Whether a column is a code or a price list, and needs more than its curve. Where few values repeat, and by chance,
/// their embeddings would only help the model to memorise those rows.
bool has_levels(const std::vector<double>& sorted, const std::vector<double>& common) {
  const auto is_common = [&](double value) { return std::ranges::binary_search(common, value); };
  return std::ssize(common) > most_intervals + 1 && 2 * std::ranges::count_if(sorted, is_common) > std::ssize(sorted);
}

}  // namespace

int64_t FeatureEncoding::width() const {
  if (embedded) return layout_of({this, 1}).width();
  return (is_category ? categories.size() : 1) + (flags_missing ? 1 : 0);
}

EmbeddedLayout layout_of(std::span<const FeatureEncoding> features) {
  EmbeddedLayout layout;
  for (const FeatureEncoding& feature : features) {
    if (feature.is_category) {
      ++layout.ids;
      layout.entries += special_entries + feature.categories.size();
      continue;
    }
    const EmbeddedFeature& parts = feature.embedded.value();
    layout.ids += parts.levels ? 1 : 0;
    layout.entries += parts.levels ? 1 + std::ssize(*parts.levels) : 0;
    layout.ids += parts.has_calendar ? std::ssize(calendar_entries) : 0;
    layout.entries += parts.has_calendar ? calendar_entries[0] + calendar_entries[1] : 0;
    layout.places += (parts.has_curve ? 1 : 0) + std::ssize(parts.cycles);
    layout.values += (feature.flags_missing ? 2 : 1) + (2 * std::ssize(parts.cycles));
  }
  return layout;
}

void NumberSample::add(double value, Random& random) {
  moments_.add(value);
  least_ = std::min(least_, value);
  greatest_ = std::max(greatest_, value);
  // Reservoir sampling.
  if (++count_ <= capacity_) {
    sample_.push_back(value);
  } else if (const int64_t position = random.below(count_); position < capacity_) {
    sample_[position] = value;
  }
}

/// The sample may have missed the extremes, which are all that a sparse column has to show.
std::vector<double> NumberSample::sorted() const {
  std::vector<double> values = sample_;
  if (count_ > capacity_) values.insert(values.end(), {least_, greatest_});
  std::ranges::sort(values);
  return values;
}

EmbeddedFeature NumberSample::parts(const FeatureEncoding& feature, bool may_have_curve) const {
  const std::vector<double> values = sorted();
  EmbeddedFeature parts{.has_curve = may_have_curve && distinct(values).size() > 2};
  if (std::vector<double> common = common_among(values); parts.has_curve && has_levels(values, common))
    parts.levels = std::move(common);
  const auto varies = [&](Cycle cycle) {
    const auto differs = [&](double value) {
      return std::abs(phase_of(cycle, feature, value) - phase_of(cycle, feature, sample_[0])) > 1e-6;
    };
    return std::ranges::any_of(sample_, differs);
  };
  // A longer time is a duration.
  if (is_time_of_day(feature) && greatest_ <= 24 && varies(Cycle::day)) parts.cycles = {Cycle::day};
  if (feature.unit != date_unit) return parts;
  // A cycle that the data has not been through would put later dates at phases that were never trained.
  for (const auto& [cycle, days] :
       {std::pair(Cycle::day, 0.9), {Cycle::week, 6.0}, {Cycle::month, 58.0}, {Cycle::year, 330.0}}) {
    // The weekday of the first of a month means nothing.
    const bool is_meaningful = cycle != Cycle::week || varies(Cycle::month);
    if (greatest_ - least_ >= days && varies(cycle) && is_meaningful) parts.cycles.push_back(cycle);
  }
  // With fewer years or rows, an entry could not tell a holiday from the chance of one day.
  parts.has_calendar = greatest_ - least_ >= 3 * 365 && count_ >= fewest_level_examples * 365 && varies(Cycle::month);
  return parts;
}

void NumberSample::fit(FeatureEncoding& feature) const {
  EmbeddedFeature& parts = feature.embedded.value();
  feature.scaling = moments_.scaling();
  parts.knots.clear();
  const std::vector<double> values = sorted();
  // A refit only drops levels, as the model has entries for no others.
  if (const std::vector<double> common = common_among(values); parts.levels)
    std::erase_if(*parts.levels, [&](double level) { return !std::ranges::binary_search(common, level); });
  if (count_ == 0) return;
  const std::vector<double> different = distinct(values);
  // The quartiles of a normal distribution are 1.35 deviations apart.
  const double spread = (quantile(values, 0.75) - quantile(values, 0.25)) / 1.35;
  if (different.size() == 2) {
    feature.scaling.deviation = (greatest_ - least_) / 2;
  } else {
    feature.scaling = {quantile(values, 0.5), spread > 0 ? spread : feature.scaling.deviation};
  }
  if (!parts.has_curve) return;
  for (int64_t i = 0; i <= most_intervals; ++i)
    parts.knots.push_back(quantile(values, static_cast<double>(i) / most_intervals));
  parts.knots = std::ssize(different) <= most_intervals + 1 ? different : distinct(parts.knots);
}

EmbeddedRow::EmbeddedRow(std::span<const FeatureEncoding> features, std::span<float> row) : place_(row.data()) {
  const EmbeddedLayout layout = layout_of(features);
  ensure(layout.width() <= std::ssize(row), "a table's row is too short for its columns");
  value_ = place_ + layout.places;
  id_ = value_ + layout.values;
}

void EmbeddedRow::add_number(const FeatureEncoding& feature, std::optional<double> number) {
  const EmbeddedFeature& parts = feature.embedded.value();
  const double filled = number.value_or(feature.scaling.mean);
  if (parts.has_curve) *place_++ = static_cast<float>(place_among(parts.knots, filled));
  // The bound keeps the square finite.
  const double scaled = std::clamp((filled - feature.scaling.mean) / feature.scaling.deviation, -1e9, 1e9);
  *value_++ = static_cast<float>(scaled / std::hypot(1, scaled / scaled_bound));
  if (feature.flags_missing) *value_++ = number ? 0 : 1;
  if (parts.levels) {
    const auto level = std::ranges::equal_range(*parts.levels, filled);
    add_id(number && !level.empty() ? 1 + (level.begin() - parts.levels->begin()) : 0, 1 + std::ssize(*parts.levels));
  }
  for (size_t i = 0; parts.has_calendar && i < calendar_entries.size(); ++i)
    add_id(number ? calendar_days(*number)[i] : 0, calendar_entries[i]);
  for (const Cycle cycle : parts.cycles) {
    const double phase = number ? phase_of(cycle, feature, *number) : 0.5;
    *place_++ = static_cast<float>(phase);
    *value_++ = number ? static_cast<float>(std::sin(2 * std::numbers::pi * phase)) : 0;
    *value_++ = number ? static_cast<float>(std::cos(2 * std::numbers::pi * phase)) : 0;
  }
}

void EmbeddedRow::add_category(const FeatureEncoding& feature, std::optional<int32_t> category, bool is_missing) {
  const int64_t entry = category ? special_entries + *category : is_missing && feature.flags_missing ? 1 : 0;
  add_id(entry, special_entries + feature.categories.size());
}

void EmbeddedRow::add_id(int64_t entry, int64_t entries) {
  *id_++ = static_cast<float>(first_entry_ + entry);
  first_entry_ += entries;
}

}  // namespace fulltilt
