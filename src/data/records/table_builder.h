// Building a table, row by row.
#pragma once

#include "data/records/column_tally.h"

namespace fulltilt {

class TableBuilder {
 public:
  TableBuilder(std::string name, const InputBudget& budget, Notation notation = {})
      : table_(new Table(std::move(name), budget)), notation_(notation) {}

  /// The rows that follow are numbered in this file. `unit` is such as "line"; without it, they are not numbered.
  void start_file(const std::string& name, std::string_view unit);
  bool has_column(const std::string& name) const { return table_->positions_.contains(name); }
  /// The position of the column called `name`, which is added if it is new.
  size_t column(const std::string& name);
  void mark_as_naming_images(size_t column) { table_->columns_[column].names_images = true; }
  /// See `ColumnTally::mark_as_strings`.
  void mark_as_strings(size_t column) { tallies_[column].mark_as_strings(); }
  /// Copies into the table an image that cannot be read again from its source, and returns its position there.
  uint64_t keep_image(std::string_view file) { return table_->images_.append(file); }
  /// Cells that are left off the end are missing.
  void add_row(std::span<const Cell> cells, int64_t number);
  void assume_no_decimal_mark() { notation_.usual_decimal_mark.reset(); }

  TablePtr finish();

 private:
  std::string place() const { return table_->files_.back() + std::to_string(number_); }
  void count(const Cell& cell, size_t position);

  std::shared_ptr<Table> table_;
  Notation notation_;
  std::vector<ColumnTally> tallies_;
  std::string row_;
  int64_t number_ = 0;
  Place place_ = [this] { return place(); };
};

}  // namespace fulltilt
