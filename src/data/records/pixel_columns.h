// Columns such as pixel0 to pixel783, which are read as one list.
#pragma once

#include "data/records/table.h"

namespace fulltilt {

class PixelColumns {
 public:
  static constexpr const char* name = "pixels";

  /// `names` are those of all the columns.
  explicit PixelColumns(const std::vector<std::string>& names = {});

  /// Of the pixels, among `names`.
  const std::vector<size_t>& positions() const { return positions_; }
  bool has(size_t position) const { return std::ranges::binary_search(positions_, position); }
  /// `fields` has a text for each of `names`. The cell is valid until the next call.
  Cell gather(std::span<const std::string_view> fields, char decimal_mark);

 private:
  std::vector<size_t> positions_;
  std::string integers_;
  std::string floats_;
};

}  // namespace fulltilt
