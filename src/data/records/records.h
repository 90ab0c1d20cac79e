// A table with its roles, and turning its rows into examples.
#pragma once

#include "data/records/encoding.h"
#include "data/records/roles.h"
#include "data/selection.h"

namespace fulltilt {

/// A table, with its columns' roles and the options that it was read with.
struct Records {
  TablePtr table;
  Roles roles;
  DataOptions options;
  InputBudget budget;

  const Column& column(size_t position) const { return table->columns()[position]; }
};

using RecordsPtr = std::shared_ptr<const Records>;

/// Calls `visit(position, cells)` for each of `rows`, and prefixes any Error with the row's place in its file.
void for_each_row(const Records& records, Rows rows,
                  const std::function<void(size_t, const std::vector<Cell>&)>& visit);

/// The number in a cell that is not missing, read as the rest of its column is. Throws if it holds none.
double require_number(const Cell& cell, const Column& column);
/// Like `require_number`, but also reads "true" and "yes" as 1, and "false" and "no" as 0.
double require_number_or_truth(const Cell& cell, const Column& column);
/// The number in a cell, which must be in `unit`, the unit that the model was trained on. A run stored in format 1 has
/// no unit, and accepts amounts of money, percentages and dates.
double require_number(const Cell& cell, const Column& column, std::optional<std::string_view> unit);

/// A running mean and standard deviation, by Welford's algorithm.
class Moments {
 public:
  void add(double value);
  /// Constant values get a deviation of 1, so that they are only centred.
  Scaling scaling() const;

 private:
  double count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

/// The rows that suit a purpose, encoded by `like`, or else by an encoding that is fitted to them.
Selection select_rows(const RecordsPtr& records, Purpose purpose, std::shared_ptr<const Encoding> like);

/// The encoding of `whole`, with its statistics, categories and any fitted vocabulary refitted to `rows` alone. The
/// classes and each column's interpretation do not change.
Encoding refitted(const Selection& whole, Rows rows);
/// The same rows under another encoding. Images keep their cache.
Selection reencoded(const Selection& selection, std::shared_ptr<const Encoding> encoding);

/// The per-example columns that constrain how a data set is split. Ids and groups are hashes of their text.
struct SplitKeys {
  /// Each vector has an entry for each example, or is empty if the table has no such column.
  std::vector<uint64_t> ids;
  std::vector<uint64_t> groups;
  std::vector<int32_t> folds;
  std::vector<bool> is_copy;
  /// NaN for a copy, which goes wherever its original does.
  std::vector<double> times;
};
SplitKeys split_keys_of(const Selection& selection);

/// The ratio of the pixels that the model sees to the pixels that an image's file has on average, or 1 without images.
double share_of_stored_pixels(const Selection& selection);

/// The text of one column, for each example.
std::vector<std::string> texts_of(const Selection& selection, size_t column);

}  // namespace fulltilt
