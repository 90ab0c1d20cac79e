// Parquet and JSON files as a table. Each value becomes the cell that it would be if the table were saved as CSV.
#include <fmt/format.h>

#include <deque>
#include <set>

#include "core/check.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "data/records/epoch_dates.h"
#include "data/records/image_names.h"
#include "data/records/pixel_columns.h"
#include "formats/csv_rows.h"
#include "formats/json_rows.h"
#include "formats/parquet_rows.h"
#include "formats/unicode.h"

namespace fulltilt {
namespace {

using DateColumns = std::map<std::string, EpochDates>;

/// Gathers the pixel columns of the first record. Later records may have their keys in any order.
class KeyedPixels {
 public:
  explicit KeyedPixels(const std::vector<std::string>& names = {}) : pixels_(names), fields_(names.size()) {
    for (const size_t position : pixels_.positions()) positions_.emplace(names[position], position);
  }

  std::optional<size_t> position_of(const std::string& name) const {
    const auto found = positions_.find(name);
    return found == positions_.end() ? std::nullopt : std::optional(found->second);
  }
  void set(size_t position, std::string_view text) { fields_[position] = text; }
  Cell take() {
    const Cell cell = pixels_.gather(fields_, '.');
    std::ranges::fill(fields_, "");
    return cell;
  }

 private:
  PixelColumns pixels_;
  std::vector<std::string_view> fields_;
  std::unordered_map<std::string, size_t> positions_;
};

/// One pass over the files.
class TypedRowsReader {
 public:
  /// The integers in the columns of `dates` are read as dates.
  TypedRowsReader(const TableFiles& files, const DataOptions& options, const InputBudget& budget,
                  const DateColumns& dates, const RowFilter& filter)
      : files_(files),
        options_(options),
        dates_(dates),
        filter_(filter),
        builder_(files.name, budget, files.notation) {}

  TablePtr read() {
    for (const std::filesystem::path& path : files_.paths) {
      file_ = path.string();
      is_first_of_file_ = true;
      const auto visit = [this](const TypedRow& row) { add_row(row); };
      is_json() ? read_json_rows(path, options_.encoding, visit) : read_parquet_rows(path, visit);
    }
    damaged_.report(files_.name, "row without a whole image", "rows without a whole image");
    for (const auto& [name, column] : columns_) {
      if (!column.has_other_types && !is_said_to_be_numeric(name)) builder_.mark_as_strings(column.position);
    }
    return builder_.finish();
  }

  /// After `read`, the columns whose integers should have been read as dates.
  DateColumns epoch_dates() const {
    DateColumns found;
    for (const auto& [name, column] : columns_) {
      const auto trained = files_.are_dates.find(name);
      if (trained != files_.are_dates.end() ? trained->second && column.dates.are_possible()
                                            : column.dates.are_likely(name) && !is_said_to_be_numeric(name))
        found.emplace(name, column.dates);
    }
    return found;
  }

 private:
  struct Source {
    size_t position = 0;
    std::optional<size_t> pixel{};
    const EpochDates* as_dates = nullptr;
    /// What the values so far have been like.
    EpochDates dates{};
    bool has_other_types = false;
    int64_t last_row = 0;
  };

  bool is_json() const { return files_.format == TableFiles::Format::json; }

  bool is_said_to_be_numeric(const std::string& name) const {
    const auto is_among = [&](const std::vector<std::string>& names) {
      return std::ranges::count(names, lower_case(name), lower_case) > 0;
    };
    return is_among(options_.numeric) || (options_.task == TargetKind::numeric && is_among(options_.labels));
  }

  /// A column without a name gets the name that pandas would give it.
  static std::string name_of(std::span<const TypedField> fields, size_t position) {
    const std::string_view name = trimmed(fields[position].name);
    return name.empty() ? fmt::format("Unnamed: {}", position) : std::string(name);
  }

  void start_file(const TypedRow& row) {
    builder_.start_file(file_, row.unit);
    std::vector<std::string> names(row.fields.size());
    for (size_t i = 0; i < names.size(); ++i) names[i] = name_of(row.fields, i);
    const std::set<std::string> own(names.begin(), names.end());
    if (columns_.empty()) {
      pixels_ = KeyedPixels(names);
      first_names_ = own;
      return;
    }
    // A record of JSON may leave out any key that has no value.
    const auto is_known = [this](const std::string& name) { return columns_.contains(name); };
    if (is_json() ? std::ranges::none_of(own, is_known) : own != first_names_)
      fail("{} has other columns than {}; name the files that belong together", file_, files_.paths[0].string());
  }

  /// Most rows have the names of the row before, which saves looking them up.
  Source& source_of(std::span<const TypedField> fields, size_t position) {
    recent_.resize(std::max(recent_.size(), position + 1));
    auto& [recent_name, source] = recent_[position];
    if (source != nullptr && recent_name == fields[position].name) return *source;
    const std::string name = name_of(fields, position);
    const std::optional<size_t> pixel = pixels_.position_of(name);
    const Source fresh{builder_.column(pixel ? PixelColumns::name : name), pixel,
                       dates_.contains(name) ? &dates_.at(name) : nullptr};
    recent_name = fields[position].name;
    source = &columns_.try_emplace(name, fresh).first->second;
    return *source;
  }

  Cell kept(Cell::Kind kind, std::string bytes) { return {kind, kept_bytes_.emplace_back(std::move(bytes))}; }

  Cell string_cell(std::string_view text) {
    text = trimmed(text);
    if (text.find('\r') == std::string_view::npos) return field_cell(text, !text.empty(), options_);
    // As in CSV, every line break becomes LF.
    std::string plain;
    for (size_t i = 0; i < text.size(); ++i) {
      if (text.substr(i, 2) != "\r\n") plain += text[i] == '\r' ? '\n' : text[i];
    }
    return kept(Cell::Kind::field, std::move(plain));
  }

  Cell binary_cell(std::string_view bytes) {
    if (is_plain_text(bytes) && utf8_prefix(bytes) == bytes.size()) return string_cell(bytes);
    if (!is_image(bytes))
      return kept(Cell::Kind::other, fmt::format("holds bytes that are not a {} file", image_formats));
    if (options_.skip_corrupt) verify_image(bytes);
    ImagePlace place = describe_image(bytes);
    place.position = builder_.keep_image(bytes);
    return kept(Cell::Kind::image, image_cell_bytes(place, ""));
  }

  Cell cell_of_value(const TypedValue& value, const Source& source) {
    switch (value.kind) {
      case TypedValue::Kind::null: return {};
      case TypedValue::Kind::boolean:
      case TypedValue::Kind::integer:
        if (source.as_dates != nullptr) return kept(Cell::Kind::field, source.as_dates->text_of(value.bytes));
        return field_cell(value.bytes, false, options_);
      case TypedValue::Kind::real: {
        // Unlike a field, it has a decimal point whatever the strings beside it have.
        const Cell cell = field_cell(value.bytes, false, options_);
        return cell.is_missing() ? cell : Cell{Cell::Kind::number, value.bytes};
      }
      case TypedValue::Kind::string: return string_cell(value.bytes);
      case TypedValue::Kind::binary: return binary_cell(value.bytes);
      case TypedValue::Kind::floats: return {Cell::Kind::floats, value.bytes};
      case TypedValue::Kind::integers: return {Cell::Kind::integers, value.bytes};
      case TypedValue::Kind::other: return {Cell::Kind::other, value.bytes};
    }
    fault("unknown kind of value");
  }

  void note(const TypedValue& value, const Cell& cell, Source& source) const {
    if (cell.is_missing()) return;
    const bool is_string = value.kind == TypedValue::Kind::string || value.kind == TypedValue::Kind::binary;
    source.has_other_types = source.has_other_types || !is_string;
    if (is_json()) source.dates.add(value.kind == TypedValue::Kind::integer ? std::string_view(value.bytes) : "");
  }

  void add_row(const TypedRow& row) {
    if (std::exchange(is_first_of_file_, false)) start_file(row);
    const auto place = [&] { return fmt::format("{}, {} {}", file_, row.unit, row.number); };
    ++rows_;
    cells_.clear();
    kept_bytes_.clear();
    std::optional<size_t> column_of_pixels;
    for (size_t i = 0; i < row.fields.size(); ++i) {
      const TypedValue& value = row.fields[i].value;
      Source& source = source_of(row.fields, i);
      if (std::exchange(source.last_row, rows_) == rows_)
        fail("{}: '{}' is there twice; rename one", place(), name_of(row.fields, i));
      cells_.resize(std::max(cells_.size(), source.position + 1));
      if (source.pixel) {
        pixels_.set(*source.pixel, value.bytes);
        column_of_pixels = source.position;
        continue;
      }
      try {
        cells_[source.position] = cell_of_value(value, source);
      } catch (const Error& error) {
        damaged_.add_damaged(fmt::format("{}: {}", place(), error.what()), options_);
        return;
      }
      note(value, cells_[source.position], source);
    }
    if (column_of_pixels) cells_[*column_of_pixels] = pixels_.take();
    if (!filter_ || filter_(cells_, builder_, place)) builder_.add_row(cells_, row.number);
  }

  const TableFiles& files_;
  const DataOptions& options_;
  const DateColumns& dates_;
  const RowFilter& filter_;
  TableBuilder builder_;
  Skipped damaged_;
  std::string file_;
  bool is_first_of_file_ = true;
  std::set<std::string> first_names_;
  KeyedPixels pixels_;
  std::map<std::string, Source> columns_;
  /// For each position in a row, the name that was last seen there.
  std::vector<std::pair<std::string, Source*>> recent_;
  int64_t rows_ = 0;
  std::vector<Cell> cells_;
  /// The bytes of those of `cells_` that the row does not hold.
  std::deque<std::string> kept_bytes_;
};

/// Spark and Hive take a column out of the files, and name a folder for each of its values.
void warn_of_partitions(const Paths& paths) {
  const std::filesystem::path first = paths.front().parent_path();
  const std::filesystem::path last = paths.back().parent_path();
  const auto folder = std::ranges::mismatch(first, last).in1;
  if (folder == first.end() || !contains(folder->string(), '=')) return;
  warn("the column '{}' is only in the names of folders such as {}, so it is not read",
       folder->string().substr(0, folder->string().find('=')), first.string());
}

}  // namespace

TablePtr read_typed_files(const TableFiles& files, const DataOptions& options, const InputBudget& budget) {
  warn_of_partitions(files.paths);
  DateColumns dates;
  const auto read_rows = [&](const RowFilter& filter) {
    TypedRowsReader reader(files, options, budget, dates, filter);
    TablePtr table = reader.read();
    if (!dates.empty()) return table;
    // It takes all of a column to tell that it holds dates.
    dates = reader.epoch_dates();
    if (dates.empty()) return table;
    table.reset();
    return TypedRowsReader(files, options, budget, dates, filter).read();
  };
  return with_named_images(read_rows, files, options, budget);
}

}  // namespace fulltilt
