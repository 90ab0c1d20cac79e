// Rows of named cells. CSV, JSON, Parquet, TFRecords and folders of images are all read into this one form.
#pragma once

#include <filesystem>
#include <optional>
#include <unordered_map>
#include <vector>

#include "data/input_budget.h"
#include "data/spool.h"
#include "data/whole_numbers.h"
#include "formats/image.h"
#include "fulltilt/data_files.h"

namespace fulltilt {

struct Cell {
  /// `missing` keeps any word that stood for no value, and `quoted_missing` is such a word in quotes. `field` is any
  /// other text of a table, which may spell a number or a date. `number` is spelt with a decimal point. `floats` and
  /// `integers` are lists of float32 and of int32. `other` is an unusable value, and its bytes say why.
  enum class Kind : uint8_t { missing, quoted_missing, field, text, number, floats, integers, image, other };

  Kind kind = Kind::missing;
  std::string_view bytes{};

  bool is_missing() const { return kind <= Kind::quoted_missing; }
  /// Whether the cell is missing or holds a placeholder such as a dash.
  bool has_no_number() const;
};

/// Where an encoded image is stored. In a cell, the path of its file follows this struct. If there is no path, the
/// image is in the table's own spool.
struct ImagePlace {
  ImageShape shape;
  uint64_t position = 0;
  uint64_t size = 0;
  uint64_t fingerprint = 0;
  /// Equal to `fingerprint`, except that a prepared image has the fingerprint of the image that it was made from.
  uint64_t identity = 0;
};

/// Reads the shape from the image's header, and fingerprints its bytes.
ImagePlace describe_image(std::string_view file);
ImagePlace place_in(const Cell& image);
std::string image_cell_bytes(const ImagePlace& place, std::string_view path);

/// What a column holds. readings.h decides from this how the column is interpreted.
struct Column {
  enum class Kind : uint8_t { empty, number, text, list, image, other };

  std::string name;
  /// The words of the name; see `words_of`.
  std::vector<std::string> words{};
  Kind kind = Kind::empty;
  int64_t present = 0;
  /// The number of distinct values, which is an estimate if there are thousands.
  int64_t distinct = 0;
  bool repeats = false;
  /// An error message, with a remedy, if the column cannot safely be read as what it seems to be. Otherwise empty.
  std::string diagnostic{};

  /// The fields from here to `leading_zero` describe a numeric column. Dates count as numbers.
  char decimal_mark = '.';
  bool is_whole = true;
  /// See `Quantity::unit` and `date_unit`.
  std::string unit{};
  /// The order of day, month and year, if it is known.
  std::optional<DateOrder> date_order{};
  /// The first placeholder, such as "-", and the first integer with a leading zero. Each is empty if there is none.
  std::string placeholder{};
  std::string leading_zero{};
  /// For a list column: the lists' shape, and the narrowest element type that holds their values.
  TensorType list{};
  /// For an image column: the size that all the images share, or else 0 by 0. It has 3 channels if any image does.
  ImageShape image{};
  /// For a text column: whether it names the files of the image column.
  bool names_images = false;

  /// Whether most values are distinct, as with ids and sentences but not with categories.
  bool seldom_repeats() const { return distinct > few_values && 2 * distinct > present; }
};

class Table {
 public:
  const std::string& name() const { return name_; }
  const std::vector<Column>& columns() const { return columns_; }
  int64_t rows() const { return std::ssize(ends_); }
  /// The position of the column called `name`. Without an exact match, case is ignored.
  std::optional<size_t> find(std::string_view name) const;
  /// The mean size of a row, with its images.
  uint64_t row_bytes() const { return (cells_.size() + image_bytes_) / std::max<uint64_t>(ends_.size(), 1); }

  /// Reads rows in any order. Each thread needs its own reader.
  class Reader {
   public:
    explicit Reader(const Table& table) : table_(table), window_(table.cells_), cells_(table.columns_.size()) {}

    /// A cell for each column. The cells are valid until the next row is read.
    const std::vector<Cell>& row(int64_t row);
    /// The place of the row that was last read, such as "train.csv, line 12".
    std::string place() const;
    /// The encoded bytes of an image cell, which are valid until the next image is read.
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
  std::unordered_map<std::string, size_t> positions_;
  /// The columns' positions by case-folded name. A name that several columns share maps to nothing.
  std::unordered_map<std::string, std::optional<size_t>> folded_positions_;
  /// Each file's name with the word for its rows, such as "train.csv, line ".
  std::vector<std::string> files_;
  Spool cells_;
  std::vector<uint64_t> ends_;
  Spool images_;
  uint64_t image_bytes_ = 0;
};

using TablePtr = std::shared_ptr<const Table>;

}  // namespace fulltilt
