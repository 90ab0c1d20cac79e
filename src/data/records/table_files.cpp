#include "data/records/table_files.h"

#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/integers.h"
#include "formats/csv_reader.h"
#include "formats/foreign_formats.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t largest_image_file = uint64_t{1} << 30;

InspectedImage inspect_image(const fs::path& path, const DataOptions& options) {
  try {
    std::error_code error;
    if (fs::file_size(path, error) > largest_image_file && !error) return {};
    const std::string start = read_file(path, 32);
    if (options.resumed && !is_jpeg_png_webp_or_bmp(start)) return {};
    if (!is_image(start)) {
      const std::optional<ForeignFormat> format = foreign_format(path);
      return {{}, format && format->is_image ? fmt::format("{} {}", path.string(), format->explanation) : ""};
    }
    const std::string file = read_file(path);
    return in_context(path.string(), [&] {
      if (options.skip_corrupt) verify_image(file);
      return InspectedImage{image_cell_bytes(describe_image(file), fs::absolute(path).string())};
    });
  } catch (const Error& error) {
    return {{}, error.what()};
  }
}

/// The name before a trailing number: "cat" for cat.12.jpg, and "Maine_Coon" for Maine_Coon_7.jpg.
std::string prefix_of(const fs::path& path) {
  const std::string stem = path.stem().string();
  const size_t end = stem.find_last_not_of("0123456789._- ") + 1;
  return end < stem.size() && stem.find_first_of("0123456789") >= end ? stem.substr(0, end) : "";
}

/// Whether the names of images that lie in one folder seem to start with their classes.
bool have_class_prefixes(const TableFiles& files) {
  std::set<std::string> prefixes;
  for (const fs::path& path : files.paths) {
    if (!has_image_extension(path)) continue;
    if (path.lexically_relative(files.root).has_parent_path() || prefix_of(path).empty()) return false;
    prefixes.insert(prefix_of(path));
  }
  return prefixes.size() > 1 && 2 * prefixes.size() <= files.paths.size();
}

}  // namespace

void Skipped::add_damaged(const std::string& what, const DataOptions& options) {
  if (!options.skip_corrupt) fail("{}.\n       Pass --skip-corrupt to go on with the examples that are whole.", what);
  add(what);
}

void Skipped::report(const std::string& data, std::string_view one, std::string_view several) const {
  if (count_ == 1) warn("{}: skipped 1 {}: {}", data, one, first_);
  if (count_ > 1) warn("{}: skipped {} {}; the first: {}", data, count_, several, first_);
}

Cell field_cell(std::string_view text, bool is_quoted, const DataOptions& options) {
  if (!(options.missing ? text.empty() || contains(*options.missing, text) : means_missing(text)))
    return {Cell::Kind::field, text};
  // A word that the user has listed as missing means no value even in quotes.
  return {is_quoted && !options.missing ? Cell::Kind::quoted_missing : Cell::Kind::missing, text};
}

bool is_plain_text(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char c) { return c < '\t' || c >= 0xF8; });
}

void verify_image(std::string_view file) {
  std::array<uint8_t, 1> pixel{};
  decode_image(file, {1, 1, 1}, pixel);
}

std::vector<InspectedImage> inspect_images(std::span<const fs::path> paths, const DataOptions& options,
                                           const InputBudget& budget) {
  std::vector<InspectedImage> files(paths.size());
  parallel_for(std::ssize(paths), budget.threads, [&](int64_t i) { files[i] = inspect_image(paths[i], options); });
  return files;
}

TablePtr read_image_folder(const TableFiles& files, const DataOptions& options, const InputBudget& budget) {
  TableBuilder builder(files.name, budget);
  builder.start_file(files.name, "");
  builder.column("image");
  builder.column("id");
  const bool has_prefixes = have_class_prefixes(files);
  Skipped strays;
  Skipped damaged;
  const std::vector<InspectedImage> images = inspect_images(files.paths, options, budget);
  for (size_t i = 0; i < images.size(); ++i) {
    const std::string path = files.paths[i].string();
    if (!images[i].damage.empty()) damaged.add_damaged(images[i].damage, options);
    if (images[i].damage.empty() && images[i].cell_bytes.empty()) strays.add(path);
    if (images[i].cell_bytes.empty()) continue;
    const std::string id = files.paths[i].lexically_relative(files.root).string();
    std::vector<Cell> cells{{Cell::Kind::image, images[i].cell_bytes}, {Cell::Kind::text, id}};
    const std::string prefix = prefix_of(id);
    if (has_prefixes) {
      builder.column("prefix");
      cells.push_back({prefix.empty() ? Cell::Kind::missing : Cell::Kind::text, prefix});
    } else if (const size_t slash = id.find('/'); slash != std::string::npos) {
      builder.column("label");
      cells.push_back({Cell::Kind::text, std::string_view(id).substr(0, slash)});
    }
    builder.add_row(cells, 0);
  }
  strays.report(files.name, fmt::format("file that is not a {} image", image_formats),
                fmt::format("files that are not {} images", image_formats));
  damaged.report(files.name, "damaged image", "damaged images");
  return builder.finish();
}

}  // namespace fulltilt
