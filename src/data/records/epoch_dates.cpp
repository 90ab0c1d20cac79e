#include "data/records/epoch_dates.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <optional>

#include "core/integers.h"
#include "data/array_names.h"

namespace fulltilt {
namespace {

constexpr int64_t milliseconds_in_day = 86'400'000;

std::optional<int64_t> milliseconds_in(std::string_view text) {
  // This is the range of pandas's timestamps in nanoseconds: from 1677 to 2262.
  constexpr int64_t farthest = INT64_MAX / 1'000'000;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < -farthest || value > farthest)
    return std::nullopt;
  return value;
}

}  // namespace

void EpochDates::add(std::string_view value) {
  if (!are_possible_) return;
  const std::optional<int64_t> milliseconds = milliseconds_in(value);
  are_possible_ = milliseconds.has_value();
  ++count_;
  farthest_ = std::max(farthest_, std::abs(milliseconds.value_or(0)));
  are_midnights_ = are_midnights_ && milliseconds.value_or(0) % milliseconds_in_day == 0;
}

bool EpochDates::are_likely(const std::string& column) const {
  // Durations, and seconds since 1970, are smaller than this.
  constexpr int64_t three_years = 100'000'000'000;
  if (!are_possible() || farthest_ < three_years) return false;
  return are_midnights_ || std::ranges::any_of(words_of(column), [](const std::string& word) {
           return contains(std::array{"date", "datetime", "time", "timestamp", "at", "created", "modified", "updated"},
                           word);
         });
}

std::string EpochDates::text_of(std::string_view value) const {
  namespace chrono = std::chrono;
  const std::optional<int64_t> milliseconds = milliseconds_in(value);
  if (!milliseconds) return std::string(value);
  const chrono::sys_time<chrono::milliseconds> moment{chrono::milliseconds(*milliseconds)};
  const chrono::sys_days midnight = chrono::floor<chrono::days>(moment);
  const chrono::year_month_day date(midnight);
  const chrono::hh_mm_ss time(moment - midnight);
  std::string text = fmt::format("{}-{:02}-{:02}", static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                                 static_cast<unsigned>(date.day()));
  if (!are_midnights_)
    text += fmt::format(" {:02}:{:02}:{:02}", time.hours().count(), time.minutes().count(), time.seconds().count());
  if (time.subseconds().count() != 0) text += fmt::format(".{:03}", time.subseconds().count());
  return text;
}

}  // namespace fulltilt
