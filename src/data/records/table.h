// Rows of named cells. CSV files, TFRecords and folders of images are all read into this one form.
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "data/input_budget.h"
#include "data/spool.h"
#include "formats/image.h"
#include "fulltilt/array.h"

namespace fulltilt {

struct Cell {
  /// `field` is a CSV file's text, which may spell a number, a date or no value. `number` is spelt with a point.
  /// `floats` and `integers` are lists of float32 and of int32. `other` is what nothing can be made of.
  enum class Kind : uint8_t { missing, field, text, number, floats, integers, image, other };

  Kind kind = Kind::missing;
  std::string_view bytes{};

  bool is_missing() const;
};

/// Where an image's file lies. In a cell, a path follows it; without one, it lies among the table's own images.
struct ImagePlace {
  ImageShape shape;
  uint64_t position = 0;
  uint64_t size = 0;
  uint64_t fingerprint = 0;
  /// The same, unless the image was prepared from another: then that one's.
  uint64_t identity = 0;
};

/// Reads the header.
ImagePlace describe_image(std::string_view file);
ImagePlace place_in(const Cell& image);
std::string image_cell_bytes(const ImagePlace& place, std::string_view path);

struct Column {
  enum class Kind : uint8_t { empty, number, text, list, image, other };

  std::string name;
  Kind kind = Kind::empty;
  int64_t present = 0;
  /// Counted only so far: up to `most_distinct` for text.
  int64_t distinct = 0;
  bool repeats = false;
  /// Why it cannot be taken for what it seems to be, with the way out. Empty if it can.
  std::string doubt{};

  /// Of numbers.
  char decimal_mark = '.';
  bool is_whole = true;
  /// Of lists, with the narrowest type that holds them.
  TensorType list{};
  /// Of images: the shape that they all have, or 0 by 0; with 3 channels if any has.
  ImageShape image{};
  /// Of text: whether it names the files of the image column.
  bool names_images = false;
};

inline constexpr int64_t most_distinct = 10'000;

/// A date is its days since 1970. A currency sign is passed over, and a percentage is a share of 1.
std::optional<double> number_in(const Cell& cell, char decimal_mark);

class Table {
 public:
  const std::string& name() const { return name_; }
  const std::vector<Column>& columns() const { return columns_; }
  int64_t rows() const { return std::ssize(ends_); }
  /// By its name; failing that, in another case.
  std::optional<size_t> find(std::string_view name) const;
  /// The mean size of a row, with its images.
  uint64_t row_bytes() const { return (cells_.size() + image_bytes_) / std::max<uint64_t>(ends_.size(), 1); }

  /// For one thread.
  class Reader {
   public:
    explicit Reader(const Table& table) : table_(table), window_(table.cells_), cells_(table.columns_.size()) {}

    /// A cell for each column. They last until the next row is read.
    const std::vector<Cell>& row(int64_t row);
    /// Of the row that was last read, such as "train.csv, line 12".
    std::string place() const;
    /// The file of one of its images. It lasts until the next is read.
    std::string_view image(const Cell& cell);

   private:
    const Table& table_;
    Spool::Window window_;
    std::vector<Cell> cells_;
    uint32_t file_ = 0;
    int64_t number_ = 0;
    std::string image_;
  };

 private:
  friend class TableBuilder;

  Table(std::string name, const InputBudget& budget)
      : name_(std::move(name)), cells_(budget.spool_bytes()), images_(budget.spool_bytes()) {}

  std::string name_;
  std::vector<Column> columns_;
  /// Each with the word for its rows, such as "train.csv, line".
  std::vector<std::string> files_;
  Spool cells_;
  std::vector<uint64_t> ends_;
  Spool images_;
  uint64_t image_bytes_ = 0;
};

using TablePtr = std::shared_ptr<const Table>;

/// Works out what each column holds as the rows go by.
class TableBuilder {
 public:
  TableBuilder(std::string name, const InputBudget& budget) : table_(new Table(std::move(name), budget)) {}

  /// The rows that follow are numbered in this file. `unit` is "line" or "record"; without it, they are not numbered.
  void start_file(const std::string& name, std::string_view unit);
  bool has_column(const std::string& name) const { return positions_.contains(name); }
  /// Adds it if it is new.
  size_t column(const std::string& name);
  void mark_as_naming_images(size_t column) { table_->columns_[column].names_images = true; }
  /// For an image that cannot be read again from where it came. Returns its position.
  uint64_t keep_image(std::string_view file) { return table_->images_.append(file); }
  /// Cells that are left off the end are missing.
  void add_row(std::span<const Cell> cells, int64_t number);

  /// `usual_mark` is taken where neither `decimal_mark` nor the numbers tell.
  TablePtr finish(std::optional<char> decimal_mark = {}, std::optional<char> usual_mark = '.');

 private:
  struct Spelling {
    int64_t numbers = 0;
    bool is_whole = true;
    /// The first cell that is no number this way, and its place.
    std::string exception;
  };
  struct Tally {
    /// With a decimal point, and with a decimal comma.
    std::array<Spelling, 2> spellings;
    /// The first cell that is a different number each way.
    std::string ambiguous;
    std::unordered_set<uint64_t> seen;
    /// Of every cell, for a column that may be an id or a group, until one is seen to repeat.
    std::optional<std::vector<uint64_t>> keys;
  };

  std::string place(int64_t number) const;
  void count(const Cell& cell, Column& column, Tally& tally, int64_t number);
  void count_spellings(const Cell& cell, Tally& tally, int64_t number) const;
  static void decide_numbers(Column& column, const Tally& tally, std::optional<char> given, std::optional<char> usual);

  std::shared_ptr<Table> table_;
  std::unordered_map<std::string, size_t> positions_;
  std::vector<Tally> tallies_;
  std::string row_;
};

}  // namespace fulltilt
