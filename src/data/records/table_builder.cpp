// Building a table, and telling what each of its columns holds.
#include <cmath>

#include "core/check.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "data/records/packing.h"
#include "data/records/table.h"
#include "formats/fingerprint.h"

namespace fulltilt {
namespace {

constexpr size_t most_columns = 100'000;
/// Over all the columns, which bounds the memory that a wide table takes to look through.
constexpr size_t most_remembered = 400'000;

Column::Kind kind_of_column(Cell::Kind kind) {
  switch (kind) {
    case Cell::Kind::missing: return Column::Kind::empty;
    case Cell::Kind::field:
    case Cell::Kind::number: return Column::Kind::number;
    case Cell::Kind::text: return Column::Kind::text;
    case Cell::Kind::floats:
    case Cell::Kind::integers: return Column::Kind::list;
    case Cell::Kind::image: return Column::Kind::image;
    case Cell::Kind::other: return Column::Kind::other;
  }
  fault("unknown kind of cell");
}

DType narrowest_type(const Cell& list) {
  if (list.kind == Cell::Kind::floats) return DType::float32;
  for (std::string_view bytes = list.bytes; !bytes.empty();) {
    if (unpack<uint32_t>(bytes) > UINT8_MAX) return DType::int32;
  }
  return DType::uint8;
}

/// Long text is cut between characters.
std::string quoted(std::string_view text) {
  size_t end = 40;
  if (text.size() <= end) return fmt::format("'{}'", text);
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return fmt::format("'{}...'", text.substr(0, end));
}

}  // namespace

void TableBuilder::start_file(const std::string& name, std::string_view unit) {
  table_->files_.push_back(unit.empty() ? name : fmt::format("{}, {} ", name, unit));
}

size_t TableBuilder::column(const std::string& name) {
  const auto [entry, is_new] = positions_.try_emplace(name, tallies_.size());
  if (is_new) {
    if (tallies_.size() == most_columns) fail("{} has over {} columns", table_->name_, most_columns);
    table_->columns_.push_back({name});
    tallies_.emplace_back();
    const std::vector<std::string> words = words_of(name);
    if (!words.empty() && contains(std::array{"id", "patient", "participant", "speaker"}, words.back()))
      tallies_.back().keys.emplace();
  }
  return entry->second;
}

std::string TableBuilder::place(int64_t number) const { return table_->files_.back() + std::to_string(number); }

void TableBuilder::add_row(std::span<const Cell> cells, int64_t number) {
  if (table_->rows() == INT32_MAX) fail("{} has over 2^31 - 1 rows", table_->name_);
  row_.clear();
  pack_count(table_->files_.size() - 1, row_);
  pack_count(number, row_);
  for (size_t i = 0; i < cells.size(); ++i) {
    pack_count((cells[i].bytes.size() * cell_kinds) + static_cast<uint64_t>(cells[i].kind), row_);
    row_ += cells[i].bytes;
    if (!cells[i].is_missing()) count(cells[i], table_->columns_[i], tallies_[i], number);
  }
  table_->ends_.push_back(table_->cells_.append(row_) + row_.size());
}

void TableBuilder::count(const Cell& cell, Column& column, Tally& tally, int64_t number) {
  const Column::Kind kind = kind_of_column(cell.kind);
  const bool is_first = column.present++ == 0;
  if (is_first) column.kind = kind;
  const auto spoil = [&](std::string_view why) {
    if (column.doubt.empty()) column.doubt = fmt::format("{}: '{}' {}", place(number), column.name, why);
    column.kind = Column::Kind::other;
  };
  if (kind == Column::Kind::other) {
    spoil(cell.bytes);
  } else if (kind != column.kind) {
    spoil("holds another kind of value than it does earlier");
  } else if (kind == Column::Kind::list) {
    const TensorType type{narrowest_type(cell), {std::ssize(cell.bytes) / 4}};
    if (!is_first && type.shape != column.list.shape)
      spoil(fmt::format("has {} values, and earlier {}; pad them to one length", type.shape[0], column.list.shape[0]));
    column.list = {is_first ? type.dtype : std::max(type.dtype, column.list.dtype), type.shape};
  } else if (kind == Column::Kind::image) {
    const ImageShape shape = place_in(cell).shape;
    const bool is_alike = is_first || (shape.height == column.image.height && shape.width == column.image.width);
    column.image = {is_alike ? shape.height : 0, is_alike ? shape.width : 0,
                    std::max(shape.channels, column.image.channels)};
    table_->image_bytes_ += place_in(cell).size;
  } else {
    if (kind == Column::Kind::number) count_spellings(cell, tally, number);
    const bool is_text = kind == Column::Kind::text || !tally.spellings[0].exception.empty();
    const size_t room =
        is_text ? most_distinct : std::clamp<size_t>(most_remembered / tallies_.size(), 64, most_distinct);
    if (tally.seen.size() < room && !tally.seen.insert(fingerprint(cell.bytes)).second) column.repeats = true;
    if (tally.keys && !column.repeats) tally.keys->push_back(fingerprint(cell.bytes));
  }
}

void TableBuilder::count_spellings(const Cell& cell, Tally& tally, int64_t number) const {
  const std::optional<double> by_point = number_in(cell, '.');
  const bool has_mark = cell.kind == Cell::Kind::field && cell.bytes.find_first_of(".,") != std::string_view::npos;
  const std::array values{by_point, has_mark ? number_in(cell, ',') : by_point};
  const auto example = [&] { return fmt::format("{} has {}", place(number), quoted(cell.bytes)); };
  for (size_t way = 0; way < 2; ++way) {
    Spelling& spelling = tally.spellings.at(way);
    if (const std::optional<double> value = values.at(way)) {
      ++spelling.numbers;
      spelling.is_whole = spelling.is_whole && *value == std::floor(*value);
    } else if (spelling.exception.empty()) {
      spelling.exception = example();
    }
  }
  if (values[0] && values[1] && values[0] != values[1] && tally.ambiguous.empty()) tally.ambiguous = example();
}

void TableBuilder::decide_numbers(Column& column, const Tally& tally, std::optional<char> given,
                                  std::optional<char> usual) {
  const auto& [point, comma] = tally.spellings;
  const char likelier = comma.numbers > point.numbers ? ',' : '.';
  column.decimal_mark = given.value_or(point.numbers == comma.numbers ? usual.value_or('.') : likelier);
  const Spelling& spelling = column.decimal_mark == '.' ? point : comma;
  column.is_whole = spelling.is_whole;
  if (spelling.numbers < column.present) {
    column.kind = Column::Kind::text;
    // A few codes such as 1, 2 and 3+ are categories, but a quantity with a slip in it is not.
    if (std::max(point.numbers, comma.numbers) * 10 >= column.present * 9 && column.distinct > 20) {
      column.doubt = fmt::format(
          "'{0}' is nearly all numbers, but {1}; correct that, or pass --categorical '{0}' or --ignore '{0}'",
          column.name, spelling.exception);
    }
  } else if (!given && !usual && point.numbers == comma.numbers && !tally.ambiguous.empty()) {
    column.doubt = fmt::format(
        "{} under '{}', which is ambiguous: the mark may start the decimals or group the thousands; pass --decimal . "
        "or --decimal ,",
        tally.ambiguous, column.name);
  }
}

TablePtr TableBuilder::finish(std::optional<char> decimal_mark, std::optional<char> usual_mark) {
  std::vector<Column>& columns = table_->columns_;
  // A column that can be read only one way tells how to read those that can be read both.
  std::array<bool, 2> is_attested{};
  for (size_t i = 0; i < columns.size(); ++i) {
    const auto& [point, comma] = tallies_[i].spellings;
    if (std::max(point.numbers, comma.numbers) == columns[i].present && point.numbers != comma.numbers)
      is_attested.at(point.numbers > comma.numbers ? 0 : 1) = true;
  }
  if (is_attested[0] != is_attested[1]) usual_mark = is_attested[0] ? '.' : ',';
  for (size_t i = 0; i < columns.size(); ++i) {
    columns[i].distinct = std::ssize(tallies_[i].seen);
    if (std::optional<std::vector<uint64_t>>& keys = tallies_[i].keys; keys && !columns[i].repeats) {
      std::ranges::sort(*keys);
      columns[i].repeats = std::ranges::adjacent_find(*keys) != keys->end();
    }
    if (columns[i].kind == Column::Kind::number) decide_numbers(columns[i], tallies_[i], decimal_mark, usual_mark);
  }
  return std::move(table_);
}

}  // namespace fulltilt
