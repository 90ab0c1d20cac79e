#include "data/records/table.h"

#include <charconv>
#include <chrono>
#include <cstring>

#include "core/check.h"
#include "core/files.h"
#include "data/array_names.h"
#include "data/records/packing.h"
#include "formats/csv_reader.h"
#include "formats/fingerprint.h"

namespace fulltilt {
namespace {

/// For 2007-11-11, and a time after it such as T08:30 or 08:30:15.
std::optional<double> days_in(std::string_view text) {
  if (text.size() < 10 || text[4] != '-' || text[7] != '-') return std::nullopt;
  const auto part = [&](size_t first, size_t digits) {
    int value = -1;
    if (first + digits > text.size()) return 0;
    const char* const end = text.data() + first + digits;
    return std::from_chars(text.data() + first, end, value).ptr == end ? value : -1;
  };
  namespace chrono = std::chrono;
  const chrono::year_month_day date(chrono::year(part(0, 4)), chrono::month(part(5, 2)), chrono::day(part(8, 2)));
  const bool has_time = text.size() >= 16 && (text[10] == 'T' || text[10] == ' ') && text[13] == ':';
  if (part(0, 4) < 0 || !date.ok() || (text.size() > 10 && !has_time)) return std::nullopt;
  const int seconds =
      (3600 * part(11, 2)) + (60 * part(14, 2)) + (text.size() > 16 && text[16] == ':' ? part(17, 2) : 0);
  return static_cast<double>(chrono::sys_days(date).time_since_epoch().count()) + (seconds / 86400.0);
}

std::optional<double> amount_in(std::string_view text, char decimal_mark) {
  for (const std::string_view sign : {"%", "$", "€", "£", "¥"}) {
    const size_t at = text.find(sign);
    const bool is_at_an_end = at == 0 || at + sign.size() == text.size() || (at == 1 && text[0] == '-');
    if (at == std::string_view::npos || !is_at_an_end) continue;
    std::string bare = std::string(text).erase(at, sign.size());
    for (const std::string_view space : {" ", "\u00a0", "\u202f"}) {
      if (bare.starts_with(space)) bare.erase(0, space.size());
      if (bare.ends_with(space)) bare.resize(bare.size() - space.size());
    }
    const std::optional<double> number = parse_number(bare, decimal_mark);
    return number && sign == "%" ? *number / 100 : number;
  }
  return std::nullopt;
}

}  // namespace

bool Cell::is_missing() const { return kind == Kind::missing || (kind == Kind::field && means_missing(bytes)); }

ImagePlace describe_image(std::string_view file) {
  const uint64_t print = fingerprint(file);
  return {image_shape(file), 0, file.size(), print, print};
}

ImagePlace place_in(const Cell& image) {
  std::string_view bytes = image.bytes;
  return unpack<ImagePlace>(bytes);
}

std::string image_cell_bytes(const ImagePlace& place, std::string_view path) {
  std::string bytes;
  pack(place, bytes);
  return bytes.append(path);
}

std::optional<double> number_in(const Cell& cell, char decimal_mark) {
  if (cell.kind == Cell::Kind::number) return parse_number(cell.bytes, '.');
  if (cell.kind != Cell::Kind::field) return std::nullopt;
  if (const std::optional<double> number = parse_number(cell.bytes, decimal_mark)) return number;
  if (const std::optional<double> days = days_in(cell.bytes)) return days;
  return amount_in(cell.bytes, decimal_mark);
}

std::optional<size_t> Table::find(std::string_view name) const {
  auto found = std::ranges::find(columns_, name, &Column::name);
  const auto is_alike = [&](const Column& column) { return lower_case(column.name) == lower_case(name); };
  if (found == columns_.end() && std::ranges::count_if(columns_, is_alike) == 1)
    found = std::ranges::find_if(columns_, is_alike);
  return found == columns_.end() ? std::nullopt : std::optional<size_t>(found - columns_.begin());
}

const std::vector<Cell>& Table::Reader::row(int64_t row) {
  const uint64_t start = row == 0 ? 0 : table_.ends_[row - 1];
  std::string_view bytes = window_.at(start, table_.ends_[row] - start);
  file_ = static_cast<uint32_t>(unpack_count(bytes));
  number_ = static_cast<int64_t>(unpack_count(bytes));
  for (Cell& cell : cells_) {
    const uint64_t head = bytes.empty() ? 0 : unpack_count(bytes);
    cell = {static_cast<Cell::Kind>(head % cell_kinds), bytes.substr(0, head / cell_kinds)};
    bytes.remove_prefix(cell.bytes.size());
  }
  return cells_;
}

std::string Table::Reader::place() const {
  const std::string& file = table_.files_[file_];
  if (file.ends_with(' ')) return file + std::to_string(number_);
  const auto image = std::ranges::find(cells_, Cell::Kind::image, &Cell::kind);
  return image == cells_.end() ? file : std::string(image->bytes.substr(sizeof(ImagePlace)));
}

std::string_view Table::Reader::image(const Cell& cell) {
  const ImagePlace place = place_in(cell);
  const std::string_view path = cell.bytes.substr(sizeof place);
  image_.resize(place.size);
  if (path.empty()) {
    table_.images_.read(place.position, image_);
  } else {
    read_file_part(path, place.position, image_);
  }
  if (fingerprint(image_) != place.fingerprint) fail("{} has changed since it was opened", path);
  return image_;
}

}  // namespace fulltilt
