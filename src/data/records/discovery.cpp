#include "data/records/discovery.h"

#include <fmt/format.h>
#include <glob.h>

#include <ranges>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "data/records/table_names.h"
#include "formats/csv_reader.h"
#include "formats/foreign_formats.h"
#include "formats/image.h"
#include "formats/json_rows.h"
#include "formats/parquet_rows.h"
#include "formats/tfrecord.h"
#include "fulltilt/parquet.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;
using Format = TableFiles::Format;
using BySplit = std::map<Split, TableFiles>;

/// Links are followed, so a loop of them must end somewhere.
constexpr int deepest_folder = 12;

void refuse_url(const std::string& text) {
  const std::string scheme = text.substr(0, text.find("://"));
  if (scheme == text) return;
  const std::string command = scheme == "gs"   ? fmt::format("gcloud storage cp --recursive '{}' data/", text)
                              : scheme == "s3" ? fmt::format("aws s3 cp --recursive '{}' data/", text)
                                               : fmt::format("wget --directory-prefix=data '{}'", text);
  fail(
      "{} is not on this machine. Local files feed any device, a TPU too, so copy it and pass --data data:\n  mkdir -p "
      "data && {}",
      text, command);
}

Paths matches_of(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, &globfree);
  if (glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE, nullptr, &found) != 0) fail("no file matches {}", pattern);
  Paths paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  std::ranges::sort(paths);
  return paths;
}

bool has_csv_name(const fs::path& path) { return format_by_name(path) == Format::csv; }

bool has_tfrecord_name(const fs::path& path) {
  return lower_case(path.filename().string()).find(".tfrec") != std::string::npos;
}

bool is_run(const fs::path& folder) {
  const fs::path description = folder / "run.json";
  std::error_code ignored;
  return fs::is_regular_file(description, ignored) &&
         read_file(description).find("\"fulltilt_version\"") != std::string::npos;
}

/// Whether the entry is a run's folder, or a run's output file that lies among the data and could be mistaken for data.
bool is_of_run(const fs::directory_entry& entry) {
  if (std::error_code ignored; entry.is_directory(ignored)) return is_run(entry);
  const std::string name = entry.path().filename().string();
  return name.starts_with("events.out.tfevents") ||
         (contains(std::array{"history.csv", "steps.csv", "folds.csv", "oof.csv"}, name) &&
          is_run(entry.path().parent_path()));
}

/// Lists files recursively and sorted by name, without runs and without the hidden files of editors and archivers.
Paths files_under(const fs::path& folder) {
  Paths files;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink, error);
  for (; !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (entry.depth() > deepest_folder)
      fail("{} is over {} folders deep; is there a loop of links?", entry->path().string(), deepest_folder);
    std::error_code ignored;
    if (name.starts_with('.') || name == "__MACOSX" || is_of_run(*entry)) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory(ignored)) {
      files.push_back(entry->path());
    }
  }
  if (error) fail("cannot read all of {}: {}", folder.string(), error.message());
  std::ranges::sort(files);
  return files;
}

void add(BySplit& splits, Split split, Format format, const fs::path& file) {
  splits.try_emplace(split, TableFiles{format}).first->second.paths.push_back(file);
}

/// The first folder of each image's path below `root`, or "" for one that is in `root` itself.
std::set<std::string> first_folders(const Paths& files, const fs::path& root) {
  std::set<std::string> folders;
  for (const fs::path& file : files) {
    const fs::path relative = file.lexically_relative(root);
    if (has_image_extension(file)) folders.insert(relative.has_parent_path() ? relative.begin()->string() : "");
  }
  return folders;
}

/// Archives often wrap everything in a folder or two.
fs::path unwrapped(const Paths& files, fs::path root) {
  for (std::set<std::string> folders = first_folders(files, root); folders.size() == 1 && !folders.contains("");) {
    const fs::path inner = root / *folders.begin();
    folders = first_folders(files, inner);
    if (folders == std::set<std::string>{""} && !split_named_in(inner.filename().string())) break;
    root = inner;
  }
  return root;
}

Paths files_below(Paths files, const fs::path& folder) {
  std::erase_if(files,
                [prefix = folder.native() + "/"](const fs::path& file) { return !file.native().starts_with(prefix); });
  return files;
}

BySplit image_splits(const Paths& files, const fs::path& folder) {
  const fs::path root = unwrapped(files, folder);
  std::map<Split, fs::path> roots;
  std::vector<std::string> others;
  for (const std::string& name : first_folders(files, root)) {
    const std::optional<Split> split = split_named_in(name);
    if (!split || !roots.try_emplace(*split, root / name).second) others.push_back(name.empty() ? "." : name);
  }
  if (roots.empty() && others.empty()) return {};
  // Among classes, "train" is a vehicle, and "test_tube" is no split either.
  const bool has_classes = std::ranges::any_of(roots, [&](const auto& entry) {
    const Paths own = files_below(files, entry.second);
    return first_folders(own, unwrapped(own, entry.second)).size() > 1;
  });
  const bool are_all_splits = roots.size() > 1 && (others.empty() || others == std::vector<std::string>{"."});
  if (!has_classes && !are_all_splits) return {{Split::train, {Format::images, {}, files, root}}};
  if (!others.empty() && !roots.contains(Split::train))
    fail("{} has a folder for a split, and none named train; name the folder to read", root.string());
  if (!others.empty())
    warn("{} has a folder for each split, so the images in these are not read: {}", root.string(),
         fmt::join(others, ", "));
  BySplit splits;
  for (const auto& [split, own_root] : roots) {
    const Paths own = files_below(files, own_root);
    splits.emplace(split, TableFiles{Format::images, {}, own, unwrapped(own, own_root)});
  }
  return splits;
}

/// The file's path with the digits removed from its name, which all the shards of one set share.
std::string without_digits(const fs::path& file) {
  std::string name = file.filename().string();
  std::erase_if(name, [](char c) { return c >= '0' && c <= '9'; });
  return file.parent_path() / name;
}

BySplit tfrecord_splits(Paths files, const fs::path& folder) {
  std::error_code ignored;
  std::erase_if(files, [&](const fs::path& file) {
    return has_image_extension(file) || has_csv_name(file) || !fs::is_regular_file(file, ignored);
  });
  // A shard whose first bytes are damaged is known by its name.
  std::set<std::string> sets;
  for (const fs::path& file : files) {
    if (has_tfrecord_name(file) ? !contains(std::array{".idx", ".index", ".json"}, file.extension().string())
                                : is_tfrecord_file(file))
      sets.insert(without_digits(file));
  }
  BySplit splits;
  for (const fs::path& file : files) {
    if (!sets.contains(without_digits(file))) continue;
    if (fs::is_empty(file, ignored)) warn("the shard {} is empty; if it should not be, copy it again", file.string());
    add(splits, split_of(file, folder).value_or(Split::train), Format::tfrecord, file);
  }
  for (const auto& [split, found] : splits) {
    const fs::path first = found.paths.front().parent_path();
    if (const fs::path last = found.paths.back().parent_path(); first != last) {
      fail("both {} and {} hold TFRecords, which may be copies of each other; name the folder or the files to read",
           first.string(), last.string());
    }
  }
  return splits;
}

/// The CSV, Parquet and JSON tables among `files`.
BySplit table_splits(Paths files, const fs::path& folder, const BySplit& images) {
  const auto has_no_split = [&](const fs::path& file) { return !split_of(file, folder); };
  std::erase_if(files, [&](const fs::path& file) {
    const std::string name = lower_case(file.filename().string());
    if (!format_by_name(file) || name.find("submission") != std::string::npos) return true;
    // Most .json files beside data only describe it.
    const bool is_any_json = name.ends_with(".json") || name.ends_with(".json.gz");
    return is_any_json && ((!images.empty() && has_no_split(file)) || !holds_json_rows(file));
  });
  const bool has_classes = std::ranges::any_of(
      images, [](const auto& entry) { return first_folders(entry.second.paths, entry.second.root).size() > 1; });
  const auto is_for_training = [&](const fs::path& file) { return split_of(file, folder) == Split::train; };
  if (has_classes || std::ranges::any_of(files, is_for_training)) std::erase_if(files, has_no_split);
  return tables_by_split(files, folder);
}

void refuse_foreign_files(const Paths& files) {
  constexpr size_t enough_to_tell = 100;
  for (const fs::path& file : files | std::views::take(enough_to_tell)) {
    std::error_code ignored;
    const std::optional<ForeignFormat> format =
        fs::is_regular_file(file, ignored) ? foreign_format(file) : std::nullopt;
    if (format) fail("{} {}", file.string(), format->explanation);
  }
}

BySplit tables_in_folder(const fs::path& folder, FolderTables wanted) {
  const Paths files = files_under(folder);
  BySplit splits = tfrecord_splits(files, folder);
  if (!splits.empty()) return splits;
  BySplit images = image_splits(files, folder);
  Paths at_top;
  Paths deeper;
  for (const fs::path& file : files) {
    const std::optional<Format> format = format_by_name(file);
    if (!format || (format != Format::csv && wanted == FolderTables::csv)) continue;
    if (!file.lexically_relative(folder).has_parent_path()) {
      at_top.push_back(file);
    } else if (format != Format::csv) {
      deeper.push_back(file);
    }
  }
  splits = table_splits(at_top, folder, images);
  // Hugging Face keeps a data set's shards in a folder such as "data".
  if (splits.empty() && images.empty()) splits = table_splits(deeper, folder, images);
  if (splits.size() == 1 && images.size() == 1 && splits.begin()->first == images.begin()->first) {
    TableFiles& table = splits.begin()->second;
    if (!split_of(table.paths[0], {}))
      table.images_beside = std::ranges::count_if(images.begin()->second.paths, has_image_extension);
  }
  // A table of labels goes with its images, and a test split may have no table.
  splits.merge(images);
  if (splits.empty()) refuse_foreign_files(files);
  return splits;
}

Format format_of(const fs::path& file) {
  require_readable_file(file);
  if (is_tfrecord_file(file) || has_tfrecord_name(file)) return Format::tfrecord;
  if (is_image(read_file(file, 32))) return Format::images;
  if (is_parquet_file(file)) return Format::parquet;
  if (const std::optional<ForeignFormat> format = foreign_format(file))
    fail("{} {}", file.string(), format->explanation);
  if (starts_as_json_rows(file)) return Format::json;
  if (const std::optional<Format> format = format_by_name(file)) return *format;
  // A failed download leaves a web page under the name that was asked for.
  const bool should_be_binary = has_image_extension(file) || file.extension() == ".npz" || file.extension() == ".npy";
  if (!should_be_binary && is_text_file(file)) return Format::csv;
  if (fs::file_size(file) == 0) fail("{} is empty", file.string());
  fail(
      "{} is not in a format that can be read: TFRecord, CSV, JSON Lines, Parquet, an image, a .npz or .npy file from "
      "numpy, or IDX",
      file.string());
}

fs::path common_folder(const Paths& files) {
  fs::path folder = files[0].parent_path();
  for (const fs::path& file : files) {
    while (folder.has_relative_path() && !file.native().starts_with(folder.native() + "/"))
      folder = folder.parent_path();
  }
  return folder;
}

bool has_named_columns(Format format) { return format != Format::tfrecord && format != Format::images; }

BySplit tables_in_files(const Paths& files) {
  const fs::path folder = common_folder(files);
  const auto named = std::ranges::find_if(files, has_image_extension);
  const Format format = files.size() > 1 && named != files.end() ? Format::images : format_of(files[0]);
  if (format == Format::images)
    return named != files.end() ? image_splits(files, folder) : BySplit{{Split::train, {format, {}, files, folder}}};
  BySplit splits;
  for (const fs::path& file : files) {
    const Format own = format_of(file);
    const Split split = split_of(file, folder.empty() ? "." : folder).value_or(Split::train);
    // One split may be in CSV and another in Parquet, say, as their columns are read alike.
    const bool may_differ = !splits.contains(split) && has_named_columns(own) && has_named_columns(format);
    if (own != (splits.contains(split) ? splits.at(split).format : format) && !may_differ) {
      fail("{} and {} are in different formats; name the files that belong together",
           (splits.contains(split) ? splits.at(split).paths : files)[0].string(), file.string());
    }
    add(splits, split, own, file);
  }
  return splits;
}

/// Shards may be named one by one, but a prepared folder must be whole.
void attach_manifest(TableFiles& files, bool is_folder) {
  const fs::path folder = files.paths[0].parent_path();
  const std::optional<Manifest> manifest = read_manifest(folder);
  const auto is_listed = [&](const fs::path& file) {
    return manifest && file.parent_path() == folder && manifest->shards.contains(file.filename().string());
  };
  if (std::ranges::none_of(files.paths, is_listed)) return;
  if (const auto other = std::ranges::find_if_not(files.paths, is_listed); other != files.paths.end())
    fail("{} was not prepared together with the shards in {}; name one data set", other->string(), folder.string());
  for (const auto& shard : manifest.value().shards) {
    if (is_folder && !contains(files.paths, folder / shard.first))
      fail("{} is missing; copy it again, or name the shards that are there", (folder / shard.first).string());
  }
  files.manifest = manifest;
}

}  // namespace

Paths existing_paths(const Paths& given) {
  if (given.empty()) fail("no data was named");
  Paths paths;
  std::set<fs::path> seen;
  for (const fs::path& path : given) {
    refuse_url(path.string());
    std::error_code ignored;
    const bool is_pattern = !path_exists(path) && path.string().find_first_of("*?[{") != std::string::npos;
    for (const fs::path& match : is_pattern ? matches_of(path.string()) : Paths{path}) {
      if (!fs::is_directory(match, ignored)) require_readable_file(match);
      if (seen.insert(fs::absolute(match).lexically_normal()).second) paths.push_back(match);
    }
  }
  return paths;
}

std::map<Split, TableFiles> find_tables(const Paths& paths, const std::string& name, FolderTables wanted) {
  BySplit splits;
  if (paths.size() == 1 && fs::is_directory(paths[0])) {
    splits = tables_in_folder(paths[0], wanted);
  } else {
    Paths files;
    for (const fs::path& path : paths)
      files = join(std::move(files), fs::is_directory(path) ? files_under(path) : Paths{path});
    if (!files.empty()) splits = tables_in_files(files);
  }
  if (splits.size() == 1) splits = {{Split::train, splits.begin()->second}};
  for (auto& [split, files] : splits) {
    if (files.format == Format::tfrecord) attach_manifest(files, fs::is_directory(paths[0]));
    const bool is_one_file = files.paths.size() == 1 && files.format != Format::images;
    files.name = is_one_file ? files.paths[0].string() : name_of_split(name, split, splits.size());
  }
  return splits;
}

bool holds_parquet(const Paths& paths) {
  const auto is_named_so = [](const fs::path& file) { return format_by_name(file) == Format::parquet; };
  return std::ranges::any_of(existing_paths(paths), [&](const fs::path& path) {
    if (fs::is_directory(path)) return std::ranges::any_of(files_under(path), is_named_so);
    return is_named_so(path) || (!has_image_extension(path) && is_parquet_file(path));
  });
}

std::string name_of_split(const std::string& name, Split split, size_t splits) {
  constexpr std::array words{"train", "validation", "test"};
  return splits == 1 ? name : fmt::format("{} ({})", name, words.at(static_cast<size_t>(split)));
}

}  // namespace fulltilt
