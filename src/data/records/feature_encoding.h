// How the columns of a table become numbers.
#pragma once

#include "data/records/vocabulary.h"

namespace fulltilt {

struct Scaling {
  double mean = 0;
  double deviation = 1;
};

/// How one column is encoded. A number is standardised, and is 0 if missing. A category is one-hot, and all 0 if
/// unknown.
struct FeatureEncoding {
  std::string column;
  bool is_category = false;
  Scaling scaling{};
  Vocabulary categories{};
  /// Whether one more value follows, which is 1 where the cell is missing.
  bool flags_missing = false;
  /// The unit of a numeric column; see `Column::unit`. Runs stored in format 1 have none.
  std::optional<std::string> unit{};

  int64_t width() const { return (is_category ? categories.size() : 1) + (flags_missing ? 1 : 0); }
};

}  // namespace fulltilt
