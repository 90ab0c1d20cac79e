// Dates that JSON holds as milliseconds since 1970, as pandas writes them by default.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fulltilt {

/// Finds out whether the values of one column are such dates.
class EpochDates {
 public:
  /// Takes a value that is not missing, as it is spelt.
  void add(std::string_view value);

  /// Whether every value is an integer in the range of dates.
  bool are_possible() const { return are_possible_ && count_ > 0; }
  /// Whether the values, or they and the column's name, leave little doubt.
  bool are_likely(const std::string& column) const;

  /// The date as pandas would write it in CSV. A value that is no such date is returned as it is.
  std::string text_of(std::string_view value) const;

 private:
  int64_t count_ = 0;
  int64_t farthest_ = 0;
  bool are_possible_ = true;
  bool are_midnights_ = true;
};

}  // namespace fulltilt
