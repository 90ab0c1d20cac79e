#include "data/records/column_tally.h"

#include <bit>
#include <cmath>

#include "core/check.h"
#include "core/integers.h"
#include "formats/csv_reader.h"
#include "formats/fingerprint.h"
#include "formats/quantities.h"

namespace fulltilt {
namespace {

/// If a column of numbers has at most this many distinct words, they are taken for missing values or for mistakes.
constexpr size_t few_words = 3;

/// Quotes a value for a message, as in "train.csv, line 12 has '4 kg'". Long text is cut between characters.
std::string quote_with_place(const Place& place, std::string_view text) {
  size_t end = 40;
  if (text.size() <= end) return fmt::format("{} has '{}'", place(), text);
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return fmt::format("{} has '{}...'", place(), text.substr(0, end));
}

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }

/// Whether the text begins like a number or a date, as "2h 50m", "~1200" and "Mar-21" do.
bool starts_as_quantity(std::string_view text) {
  constexpr size_t longest = 32;
  const size_t digit = text.find_first_of("0123456789");
  if (text.size() > longest || digit == std::string_view::npos) return false;
  const std::string_view before = text.substr(0, digit);
  return before.find_first_not_of("~<>=+- ") == std::string_view::npos || is_currency(before) ||
         (digit == 4 && parse_date("1-" + std::string(text), DateOrder::day_first));
}

}  // namespace

ColumnTally::ColumnTally(const Column& column, const Notation& notation) : given_order_(notation.date_order) {
  if (!column.words.empty() && contains(std::array{"id", "patient", "participant", "speaker"}, column.words.back()))
    hashes_.emplace();
}

void ColumnTally::add(const Cell& cell, size_t room, const Place& place) {
  const std::string_view text = cell.bytes;
  const uint64_t hash = fingerprint(text);
  count_distinct(hash, room);
  if (cell.kind == Cell::Kind::text) return;
  if (!is_decimal_digit(text.back()) && cell.has_no_number()) {
    if (placeholder_.empty()) placeholder_ = text;
    return;
  }
  ++values_;
  const bool is_number = count_number(cell, place);
  const bool is_date = cell.kind == Cell::Kind::field && count_date(text, place);
  if (!is_number && !is_date && words_.size() <= few_words) words_.insert(hash);
  digit_led_ += is_number || is_date || starts_as_quantity(text) ? 1 : 0;
  if (text.size() < 2 || !is_decimal_digit(text[0])) return;
  lettered_ += is_decimal_digit(text[text.size() - 2]) && text.back() >= 'A' && text.back() <= 'Z' ? 1 : 0;
  if (text[0] == '0' && leading_zero_.empty() && std::ranges::all_of(text, is_decimal_digit)) leading_zero_ = text;
}

void ColumnTally::count_distinct(uint64_t hash, size_t room) {
  if (hashes_ && !repeats_) hashes_->push_back(hash);
  const auto is_left_out = [this](uint64_t own) {
    // A CRC is linear in its input, so its bits are mixed first.
    return std::countl_zero(own * 0x9e37'79b9'7f4a'7c15) < sampling_;
  };
  if (is_left_out(hash)) return;
  repeats_ = !sample_.insert(hash).second || repeats_;
  constexpr size_t enough = 10'000;
  if (sample_.size() <= std::min(room, enough)) return;
  ++sampling_;
  std::erase_if(sample_, is_left_out);
}

bool ColumnTally::count_number(const Cell& cell, const Place& place) {
  const std::optional<Quantity> by_point = parse_quantity(cell.bytes, '.');
  const bool has_mark = cell.kind == Cell::Kind::field && cell.bytes.find_first_of(".,") != std::string_view::npos;
  const std::array readings{by_point, has_mark ? parse_quantity(cell.bytes, ',') : by_point};
  const auto note = [&](std::string& first) {
    if (first.empty()) first = quote_with_place(place, cell.bytes);
  };
  for (size_t way = 0; way < readings.size(); ++way) {
    Numbers& numbers = numbers_.at(way);
    const std::optional<Quantity>& quantity = readings.at(way);
    if (!quantity) {
      note(numbers.exception);
      continue;
    }
    ++numbers.count;
    numbers.are_whole = numbers.are_whole && quantity->value == std::floor(quantity->value);
    if (numbers.unit.empty()) numbers.unit = quantity->unit;
    if (!quantity->unit.empty()) note(quantity->unit == numbers.unit ? numbers.with_unit : numbers.with_other_unit);
    if (quantity->unit.empty() && quantity->value != 0) note(numbers.bare);
  }
  const auto& [point, comma] = readings;
  has_marks_ = has_marks_ || (has_mark && (point || comma));
  if (point && comma && point->value != comma->value) note(ambiguous_number_);
  return point || comma;
}

bool ColumnTally::count_date(std::string_view text, const Place& place) {
  // Trying every format is slow, so it is given up once the column is plainly not one of dates.
  constexpr int64_t patience = 16;
  if (values_ > patience + (2 * std::max(dates_[0].count, dates_[1].count))) return false;
  const std::array readings{parse_date(text, given_order_.value_or(DateOrder::day_first)),
                            parse_date(text, given_order_.value_or(DateOrder::month_first)),
                            parse_date(text, given_order_.value_or(DateOrder::year_first))};
  for (size_t way = 0; way < readings.size(); ++way) {
    Dates& dates = dates_.at(way);
    if (const std::optional<double> days = readings.at(way)) {
      ++dates.count;
      dates.earliest = std::min(dates.earliest, *days);
      dates.latest = std::max(dates.latest, *days);
    } else if (dates.exception.empty()) {
      dates.exception = quote_with_place(place, text);
    }
  }
  const auto are_digits = [](char c, int /*any*/) { return is_decimal_digit(c); };
  if ((readings[0] || readings[1]) && short_year_.empty() &&
      std::search_n(text.begin(), text.end(), 4, 0, are_digits) == text.end())
    short_year_ = quote_with_place(place, text);
  if (readings[0] && readings[1] && readings[0] != readings[1] && ambiguous_date_.empty())
    ambiguous_date_ = quote_with_place(place, text);
  return readings[0] || readings[1];
}

std::optional<char> ColumnTally::evident_decimal_mark() const {
  const auto& [point, comma] = numbers_;
  if (std::max(point.count, comma.count) < values_ || point.count == comma.count) return std::nullopt;
  return point.count > comma.count ? '.' : ',';
}

std::optional<DateOrder> ColumnTally::evident_date_order() const {
  const auto& [day_first, month_first, year_first] = dates_;
  if (std::max(day_first.count, month_first.count) < values_ || day_first.count == month_first.count)
    return std::nullopt;
  return day_first.count > month_first.count ? DateOrder::day_first : DateOrder::month_first;
}

void ColumnTally::conclude(Column& column, const Notation& notation) {
  column.distinct = std::min(std::ssize(sample_) << sampling_, column.present);
  if (hashes_ && !repeats_) {
    std::ranges::sort(*hashes_);
    repeats_ = std::ranges::adjacent_find(*hashes_) != hashes_->end();
  }
  column.repeats = repeats_;
  if (column.kind != Column::Kind::number) return;
  column.placeholder = placeholder_;
  if (conclude_dates(column, notation)) return;

  const auto& [point, comma] = numbers_;
  const char likelier = comma.count > point.count ? ',' : '.';
  const bool is_tie = point.count == comma.count;
  column.decimal_mark = notation.decimal_mark.value_or(is_tie ? notation.usual_decimal_mark.value_or('.') : likelier);
  const Numbers& numbers = column.decimal_mark == '.' ? point : comma;
  column.is_whole = numbers.are_whole;
  if (conclude_codes(column, numbers)) return;
  const bool has_one_unit =
      numbers.with_other_unit.empty() && (numbers.unit.empty() || numbers.bare.empty() || is_currency(numbers.unit));
  if (values_ == 0 || numbers.count < values_ || !has_one_unit) {
    column.kind = Column::Kind::text;
    column.diagnostic = diagnose_text(column, numbers);
    return;
  }
  column.unit = numbers.unit;
  column.leading_zero = numbers.are_whole ? leading_zero_ : "";
  if (!notation.decimal_mark && !notation.usual_decimal_mark && is_tie && !ambiguous_number_.empty()) {
    column.diagnostic = fmt::format(
        "{} under '{}', which is ambiguous: the mark may start the decimals or group the thousands; pass --decimal . "
        "or --decimal ,",
        ambiguous_number_, column.name);
  }
}

bool ColumnTally::conclude_dates(Column& column, const Notation& notation) const {
  const auto& [day_first, month_first, year_first] = dates_;
  const int64_t dates = std::max(day_first.count, month_first.count);
  if (dates == 0) return false;
  if (given_order_ || day_first.count != month_first.count) {
    column.date_order = given_order_.value_or(day_first.count == dates ? DateOrder::day_first : DateOrder::month_first);
  } else if (!ambiguous_date_.empty()) {
    column.date_order = notation.usual_date_order;
  }
  // A few numbers may all be like 20210105 by chance.
  constexpr int64_t beyond_chance = 5;
  const bool are_numbers =
      numbers_[0].count == values_ && column.distinct < beyond_chance && !contains(column.words, "date");
  if (dates < values_ || are_numbers) return false;
  column.unit = date_unit;
  column.is_whole = false;
  column.diagnostic = diagnose_dates(column);
  return true;
}

bool ColumnTally::conclude_codes(Column& column, const Numbers& numbers) const {
  // A string is the only way to write a unit or a date, and JSON's way to write an exact decimal.
  const bool are_quantities = !numbers.unit.empty() || std::max(dates_[0].count, dates_[1].count) > numbers.count ||
                              (has_marks_ && column.distinct > few_values);
  if (!are_strings_ || are_quantities || numbers.count == 0) return false;
  column.kind = Column::Kind::text;
  if (numbers.count < values_) return true;
  if (column.seldom_repeats()) {
    column.diagnostic = fmt::format(
        "'{0}' holds numbers that are typed as text and seldom repeat, so it may be an id or a quantity; pass --ignore "
        "'{0}', --categorical '{0}' or --numeric '{0}'",
        column.name);
  }
  return true;
}

std::string ColumnTally::diagnose_dates(const Column& column) const {
  const auto diagnostic = [&](const std::string& value, std::string_view cause) {
    return fmt::format("{} under '{}', which is ambiguous: {}", value, column.name, cause);
  };
  if (!column.date_order && !ambiguous_date_.empty())
    return diagnostic(ambiguous_date_,
                      short_year_.empty()
                          ? "the day or the month may come first; pass --dates dmy or --dates mdy"
                          : "the day, the month or the year may come first; pass --dates dmy, mdy or ymd");
  if (short_year_.empty()) return "";
  const Dates& read = dates_.at(static_cast<size_t>(column.date_order.value_or(DateOrder::day_first)));
  // Days that are taken for years scatter the dates over three decades.
  const Dates& year_first = dates_.back();
  if (year_first.count == values_ && 2 * (year_first.latest - year_first.earliest) < read.latest - read.earliest)
    return diagnostic(short_year_, "the year may come first or last; pass --dates ymd, dmy or mdy");
  constexpr double most_of_a_century = 92 * 365;
  return read.latest - read.earliest > most_of_a_century
             ? diagnostic(short_year_, "it may be of either century; write years in four digits")
             : "";
}

std::string ColumnTally::diagnose_text(const Column& column, const Numbers& numbers) const {
  const auto is_nearly_all = [&](int64_t count) { return count > 0 && 10 * count >= 9 * values_; };
  const std::string other_ways = fmt::format("--categorical '{0}' or --ignore '{0}'", column.name);
  // A few codes such as 1, 2 and 3+ are categories, but a quantity with a slip in it is not.
  const bool has_fractions = !numbers.are_whole && 2 * numbers.count > values_;
  const bool is_varied = column.distinct > (has_fractions ? 4 : few_values);
  const Dates& dates = std::ranges::max(dates_[0], dates_[1], {}, &Dates::count);
  if (!is_varied || (lettered_ == values_ && !column.seldom_repeats())) return "";
  if (numbers.count == values_ && values_ > 0) {
    return fmt::format("'{}' mixes units: {}, and {}; write it in one, or pass {}", column.name, numbers.with_unit,
                       numbers.with_other_unit.empty() ? numbers.bare : numbers.with_other_unit, other_ways);
  }
  const bool are_dates = dates.count > numbers.count;
  if (is_nearly_all(std::max({numbers_[0].count, numbers_[1].count, dates.count})) || words_.size() <= few_words) {
    return fmt::format(
        "'{}' is nearly all {}, but {}; correct that, name it with --missing if it is no value, or pass {}",
        column.name, are_dates ? "dates" : "numbers", are_dates ? dates.exception : numbers.exception, other_ways);
  }
  if (5 * digit_led_ < 4 * values_) return "";
  return fmt::format(
      "'{}' seems to hold numbers or dates, but {}, which is in no form that is read; rewrite it, or pass {}",
      column.name, numbers.exception, other_ways);
}

}  // namespace fulltilt
