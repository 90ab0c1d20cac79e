// Inferring in one pass what a column of single values holds: numbers in some unit, dates or text.
#pragma once

#include <array>
#include <cmath>
#include <functional>
#include <set>
#include <unordered_set>

#include "data/records/table.h"

namespace fulltilt {

/// How a file writes numbers and dates. The `usual_` fields apply if the user has not said and the values do not show.
struct Notation {
  std::optional<char> decimal_mark{};
  std::optional<char> usual_decimal_mark = '.';
  std::optional<DateOrder> date_order{};
  std::optional<DateOrder> usual_date_order{};
};

/// Gives the place of the row that is being read, such as "train.csv, line 12".
using Place = std::function<std::string()>;

class ColumnTally {
 public:
  ColumnTally(const Column& column, const Notation& notation);

  /// Counts a cell, which must not be missing. At most `room` distinct values are remembered.
  void add(const Cell& cell, size_t room, const Place& place);

  /// Says that the file has the type of a string for every value, so that bare numbers are probably codes.
  void mark_as_strings() { are_strings_ = true; }

  /// The decimal mark, or the order of dates, under which all the values parse, if there is exactly one.
  std::optional<char> evident_decimal_mark() const;
  std::optional<DateOrder> evident_date_order() const;

  /// Writes the findings into `column`, after the last cell has been added.
  void conclude(Column& column, const Notation& notation);

 private:
  /// Statistics of the values when they are parsed with one decimal mark.
  struct Numbers {
    int64_t count = 0;
    bool are_whole = true;
    std::string unit;
    /// Examples for messages, each with its place: the first value in `unit`, the first in another unit, the first with
    /// no unit, and the first that is not a number.
    std::string with_unit;
    std::string with_other_unit;
    std::string bare;
    std::string exception;
  };
  /// Statistics of the values when they are parsed as dates in one DateOrder.
  struct Dates {
    int64_t count = 0;
    std::string exception;
    /// The range of the dates, in days since 1970.
    double earliest = HUGE_VAL;
    double latest = -HUGE_VAL;
  };

  void count_distinct(uint64_t hash, size_t room);
  /// These return whether the value parsed as a number, or as a date.
  bool count_number(const Cell& cell, const Place& place);
  bool count_date(std::string_view text, const Place& place);
  bool conclude_dates(Column& column, const Notation& notation) const;
  bool conclude_codes(Column& column, const Numbers& numbers) const;
  std::string diagnose_dates(const Column& column) const;
  std::string diagnose_text(const Column& column, const Numbers& numbers) const;

  std::optional<DateOrder> given_order_;
  bool are_strings_ = false;
  /// Whether any number is written with a point or a comma.
  bool has_marks_ = false;
  /// The number of values, without placeholders.
  int64_t values_ = 0;
  /// The statistics with a decimal point, and then with a decimal comma.
  std::array<Numbers, 2> numbers_;
  /// Indexed by DateOrder. If the user gave an order, all three entries use it.
  std::array<Dates, 3> dates_;
  /// The first date whose year has two digits.
  std::string short_year_;
  /// The first value whose meaning depends on the decimal mark, and the first whose meaning depends on the DateOrder.
  std::string ambiguous_number_;
  std::string ambiguous_date_;
  std::string placeholder_;
  std::string leading_zero_;
  /// How many values are short and start as a number or a date does; and how many are like the seat "12A".
  int64_t digit_led_ = 0;
  int64_t lettered_ = 0;
  /// The hashes of the first few values that are neither numbers nor dates.
  std::set<uint64_t> words_;

  /// A sample of one in 2 ^ `sampling_` of the distinct hashes. It has them all until there are too many.
  std::unordered_set<uint64_t> sample_;
  int sampling_ = 0;
  bool repeats_ = false;
  /// The hash of every cell until one is seen to repeat. Only a column that may be an id or a group keeps these.
  std::optional<std::vector<uint64_t>> hashes_;
};

}  // namespace fulltilt
