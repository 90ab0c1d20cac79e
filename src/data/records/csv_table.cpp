// CSV files as a table.
#include <fmt/format.h>

#include "core/check.h"
#include "core/integers.h"
#include "data/records/image_names.h"
#include "data/records/pixel_columns.h"
#include "formats/csv_reader.h"

namespace fulltilt {
namespace {

/// A column without a name gets the name that pandas would give it.
std::vector<std::string> column_names_in(const CsvHeader& header) {
  std::vector<std::string> names = header.names;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i].empty()) names[i] = fmt::format("Unnamed: {}", i);
  }
  return names;
}

/// `columns` has the table's column for each field.
void place_fields(const CsvRow& row, const std::vector<size_t>& columns, PixelColumns& pixels,
                  const DataOptions& options, std::vector<Cell>& cells) {
  cells.assign(std::ranges::max(columns) + 1, {});
  for (size_t i = 0; i < row.fields.size(); ++i) {
    Cell& cell = cells[columns[i]];
    if (cell.kind != Cell::Kind::missing) continue;
    cell = pixels.has(i) ? pixels.gather(row.fields, options.decimal_mark.value_or('.'))
                         : field_cell(row.fields[i], std::ranges::binary_search(row.quoted, i), options);
  }
}

TablePtr read_csv_rows(const TableFiles& files, const DataOptions& options, const InputBudget& budget,
                       const RowFilter& filter) {
  TableBuilder builder(files.name, budget, files.notation);
  std::vector<std::string> first_names;
  std::vector<Cell> cells;
  for (const std::filesystem::path& path : files.text ? Paths{files.name} : files.paths) {
    const std::string file = path.string();
    builder.start_file(file, "line");
    std::vector<size_t> columns;
    PixelColumns pixels;
    const auto on_header = [&](const CsvHeader& header) {
      if (header.delimiter != ',') builder.assume_no_decimal_mark();
      std::vector<std::string> names = column_names_in(header);
      pixels = PixelColumns(names);
      for (size_t i = 0; i < names.size(); ++i)
        columns.push_back(builder.column(pixels.has(i) ? PixelColumns::name : names[i]));
      std::ranges::sort(names);
      if (first_names.empty()) first_names = names;
      if (names != first_names)
        fail("{} has other columns than {}; name the files that belong together", file, files.paths[0].string());
    };
    read_csv(path, {options.delimiter, options.encoding, files.text}, on_header, [&](const CsvRow& row) {
      place_fields(row, columns, pixels, options, cells);
      const auto place = [&] { return fmt::format("{}, line {}", file, row.line); };
      if (!filter || filter(cells, builder, place)) builder.add_row(cells, row.line);
    });
  }
  return builder.finish();
}

}  // namespace

TablePtr read_csv_files(const TableFiles& files, const DataOptions& options, const InputBudget& budget) {
  const auto read_rows = [&](const RowFilter& filter) { return read_csv_rows(files, options, budget, filter); };
  return with_named_images(read_rows, files, options, budget);
}

}  // namespace fulltilt
