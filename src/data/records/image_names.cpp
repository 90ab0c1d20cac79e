#include "data/records/image_names.h"

#include <fmt/format.h>

#include <set>

#include "core/check.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "data/records/readings.h"
#include "formats/image.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

struct ImageNames {
  size_t column;
  fs::path folder;
};

/// Finds the file called `name` in `folder`, trying the usual image extensions if the name lacks one.
std::optional<fs::path> find_image(const fs::path& folder, std::string name) {
  std::ranges::replace(name, '\\', '/');
  for (const char* extension : {"", ".jpg", ".png", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm",
                                ".JPG", ".PNG", ".JPEG"}) {
    if (std::error_code ignored; fs::is_regular_file(folder / (name + extension), ignored))
      return folder / (name + extension);
  }
  return std::nullopt;
}

bool has_image(const fs::path& folder, const std::string& name) {
  const std::optional<fs::path> file = find_image(folder, name);
  return file && has_image_extension(*file);
}

/// Looks for the image `name` in the folders that are named after `stem`, a split or a table's stem.
std::optional<fs::path> folder_with(const std::string& name, const fs::path& parent, const std::string& stem) {
  for (const std::string& folder : {stem, stem + "_images", "images/" + stem, "jpeg/" + stem}) {
    if (has_image(parent / folder, name)) return parent / folder;
  }
  return std::nullopt;
}

std::optional<fs::path> folder_of_image(const std::string& name, const TableFiles& files, const DataOptions& options) {
  if (!options.images.empty()) return has_image(options.images, name) ? std::optional(options.images) : std::nullopt;
  // A table in memory has no folder for a relative name to start from.
  if (files.text)
    return fs::path(name).is_absolute() && has_image("/", name) ? std::optional<fs::path>("/") : std::nullopt;
  const fs::path& table = files.paths[0];
  fs::path parent = table.parent_path();
  if (has_image(parent, name)) return parent;
  const std::string stem = table.stem().stem().string();
  if (const std::optional<fs::path> own = folder_with(name, parent, stem)) return own;
  const std::optional<Split> split = contains(words_of(stem), "submission") ? Split::test : split_named_in(stem);
  const std::optional<fs::path> train = split == Split::test ? std::nullopt : folder_with(name, parent, "train");
  const std::optional<fs::path> test =
      split.value_or(Split::test) == Split::test ? folder_with(name, parent, "test") : std::nullopt;
  if (train && test)
    fail("{} names images that both {} and {} have; choose with --images", table.string(), train->string(),
         test->string());
  if (train || test) return train ? train : test;
  return has_image(parent / "images", name) ? std::optional(parent / "images") : std::nullopt;
}

bool may_name_files(const std::string& column) {
  return std::ranges::any_of(words_of(column), [](const std::string& word) {
    return contains(std::array{"id", "image", "img", "file", "filename", "fname", "path", "name", "photo"}, word);
  });
}

/// Those that the user has given another use, and those that do not hold single values.
std::set<std::optional<size_t>> columns_without_names(const Table& table, const DataOptions& options) {
  std::set<std::optional<size_t>> columns;
  for (const std::string& name : join(join(options.ignore, options.labels), {options.group}))
    columns.insert(table.find(name));
  for (size_t i = 0; i < table.columns().size(); ++i) {
    if (!is_scalar(table.columns()[i])) columns.insert(i);
  }
  return columns;
}

std::optional<ImageNames> find_image_names(const Table& table, const TableFiles& files, const DataOptions& options) {
  const std::set<std::optional<size_t>> passed_over = columns_without_names(table, options);
  // Several rows are tried, in case the first row's file is missing.
  std::vector<Table::Reader> readers(std::min<int64_t>(table.rows(), 5), Table::Reader(table));
  std::vector<std::span<const Cell>> rows;
  rows.reserve(readers.size());
  for (Table::Reader& reader : readers) rows.emplace_back(reader.row(std::ssize(rows)));
  std::vector<ImageNames> found;
  std::string lost;
  for (size_t column = 0; column < table.columns().size(); ++column) {
    const std::string& heading = table.columns()[column].name;
    if (passed_over.contains(column)) continue;
    for (size_t row = 0; row < rows.size(); ++row) {
      const std::string name(rows[row][column].bytes);
      if (name.empty() || (!has_image_extension(name) && !may_name_files(heading))) continue;
      if (const std::optional<fs::path> folder = folder_of_image(name, files, options)) {
        found.push_back({column, *folder});
        break;
      }
      if (has_image_extension(name) && lost.empty()) {
        lost =
            fmt::format("{} names the image '{}', which is not in {}; pass --images with its folder, or --ignore '{}'",
                        readers[row].place(), name,
                        options.images.empty() ? "that file's folder" : options.images.string(), heading);
      }
    }
  }
  // A column of full file names is preferred to a column of ids that happen to match files.
  const auto is_bare = [&](const ImageNames& names) { return !has_image_extension(rows[0][names.column].bytes); };
  if (!std::ranges::all_of(found, is_bare)) std::erase_if(found, is_bare);
  const auto repeats = [&](const ImageNames& names) { return table.columns()[names.column].repeats; };
  if (!std::ranges::all_of(found, repeats)) std::erase_if(found, repeats);
  if (found.size() > 1) {
    fail("{}: both '{}' and '{}' name images, and a model takes one; --ignore the other", table.name(),
         table.columns()[found[0].column].name, table.columns()[found[1].column].name);
  }
  if (!found.empty()) return found[0];
  if (!lost.empty()) fail("{}", lost);
  if (!options.images.empty()) fail("no column of {} names the files in {}", table.name(), options.images.string());
  return std::nullopt;
}

}  // namespace

TablePtr with_named_images(const std::function<TablePtr(const RowFilter&)>& read_rows, const TableFiles& files,
                           const DataOptions& options, const InputBudget& budget) {
  TablePtr table = read_rows(nullptr);
  if (std::ranges::count(table->columns(), Column::Kind::image, &Column::kind) > 0) {
    if (!options.images.empty()) fail("{} holds its images itself, so --images has no use", files.name);
    return table;
  }
  const std::optional<ImageNames> names = find_image_names(*table, files, options);
  if (!names) return table;
  if (table->rows() < files.images_beside) {
    warn("{} names only {} of the folder's {} images; to read them all, move it out of the folder", files.name,
         table->rows(), files.images_beside);
  }
  Paths paths;
  Table::Reader reader(*table);
  for (int64_t row = 0; row < table->rows(); ++row) {
    const std::string name(reader.row(row)[names->column].bytes);
    paths.push_back(find_image(names->folder, name).value_or(names->folder / name));
  }
  const std::vector<InspectedImage> images = inspect_images(paths, options, budget);
  const std::string heading = "the files in " + (names->folder.empty() ? "." : names->folder.string());
  const std::string column_of_names = table->columns()[names->column].name;
  Skipped damaged;
  size_t row = 0;
  table = read_rows([&](std::vector<Cell>& cells, TableBuilder& builder, const Place& place) {
    if (row == images.size()) fail("{} has changed since it was opened", files.name);
    const InspectedImage& image = images[row++];
    builder.mark_as_naming_images(builder.column(column_of_names));
    const size_t column = builder.column(heading);
    cells.resize(std::max(cells.size(), column + 1));
    cells[column] = {Cell::Kind::image, image.cell_bytes};
    if (!image.cell_bytes.empty()) return true;
    const std::string cause = image.damage.empty()
                                  ? fmt::format("{} is not a {} image", paths[row - 1].string(), image_formats)
                                  : image.damage;
    damaged.add_damaged(fmt::format("{}: {}", place(), cause), options);
    return false;
  });
  damaged.report(files.name, "row without a whole image", "rows without a whole image");
  return table;
}

}  // namespace fulltilt
