// How the columns of a table become numbers.
#pragma once

#include "data/records/vocabulary.h"

namespace fulltilt {

struct Scaling {
  double mean = 0;
  double deviation = 1;
};

/// What repeats in a date or a time.
enum class Cycle : uint8_t { day, week, month, year };

/// What a column needs besides, for a model that embeds columns. See embedded_features.h.
struct EmbeddedFeature {
  /// Whether a number gets a learned curve, for which it is also given by its place among `knots`.
  bool has_curve = false;
  /// Distinct quantiles, in rising order.
  std::vector<double> knots{};
  std::vector<Cycle> cycles{};
  /// For a number that has more common values than knots, such as a price: those values, in rising order. Each is also
  /// embedded as a category, since a curve is too smooth to single it out.
  std::optional<std::vector<double>> levels{};
  /// For dates over several years: whether the day of the calendar is embedded too, so that holidays can be learnt.
  bool has_calendar = false;
};

/// How one column is encoded. A number is scaled, and is 0 if missing. Unless the column is `embedded`, a category is
/// one-hot, and all 0 if unknown.
struct FeatureEncoding {
  std::string column;
  bool is_category = false;
  Scaling scaling{};
  Vocabulary categories{};
  /// Whether the model is told where the cell is missing.
  bool flags_missing = false;
  /// The unit of a numeric column; see `Column::unit`. Runs stored in format 1 have none.
  std::optional<std::string> unit{};
  /// Either all of a table's columns have this, or none.
  std::optional<EmbeddedFeature> embedded{};

  /// How many of an example's values come from this column.
  int64_t width() const;
};

}  // namespace fulltilt
