#include "data/records/pixel_columns.h"

#include <cmath>

#include "data/array_names.h"
#include "data/records/packing.h"
#include "formats/csv_reader.h"

namespace fulltilt {

PixelColumns::PixelColumns(const std::vector<std::string>& names) {
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string lower = lower_case(names[i]);
    if (lower.starts_with("pixel") && lower.find_first_not_of("_0123456789", 5) == std::string::npos)
      positions_.push_back(i);
  }
  if (positions_.size() < 16) positions_.clear();
}

Cell PixelColumns::gather(std::span<const std::string_view> fields, char decimal_mark) {
  integers_.clear();
  floats_.clear();
  for (const size_t position : positions_) {
    const std::optional<double> value = parse_number(fields[position], decimal_mark);
    if (!value) return {Cell::Kind::other, "has a value that is not a number"};
    pack(static_cast<float>(*value), floats_);
    if (*value == std::floor(*value) && std::abs(*value) <= INT32_MAX) pack(static_cast<int32_t>(*value), integers_);
  }
  return integers_.size() == floats_.size() ? Cell{Cell::Kind::integers, integers_} : Cell{Cell::Kind::floats, floats_};
}

}  // namespace fulltilt
