// Data sets from files, which are recognised by their content.
#include <fmt/format.h>

#include <map>
#include <set>

#include "core/check.h"
#include "core/files.h"
#include "core/integers.h"
#include "data/array_names.h"
#include "formats/idx.h"
#include "formats/npy.h"
#include "formats/zip.h"
#include "fulltilt/data.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

/// Reads only the arrays that have a role. `hint` says how they should be named.
Splits assemble(const fs::path& path, const std::set<std::string>& names, std::string_view hint,
                const std::function<Array(const std::string&)>& read) {
  std::map<ArrayPlace, std::string> places;
  for (const std::string& name : names) {
    const std::optional<ArrayPlace> place = place_of(name);
    if (place && !places.try_emplace(*place, name).second) {
      fail("{}: '{}' and '{}' seem to play the same part; keep one of them", path.string(), places.at(*place), name);
    }
  }
  std::map<Split, Examples> parts;
  for (const auto& [place, name] : places) {
    Examples& examples = parts[place.split];
    if (place.role != Role::input && examples.inputs.empty()) {
      fail("{}: '{}' has no inputs to go with it among: {}; {}", path.string(), name, fmt::join(names, ", "), hint);
    }
    const Array array = read(name);
    if (place.role == Role::input) examples.inputs.push_back(array);
    if (place.role == Role::target) examples.targets.push_back(array);
    if (place.role == Role::sample_weight) examples.sample_weights.push_back(array);
  }
  if (parts.empty()) {
    fail("{}: found no inputs{}{}; {}", path.string(), names.empty() ? "" : " among: ", fmt::join(names, ", "), hint);
  }
  const auto part = [&](Split split, std::string_view word) -> std::optional<Dataset> {
    if (!parts.contains(split)) return std::nullopt;
    return Dataset(parts.at(split), parts.size() == 1 ? path.string() : fmt::format("{} ({})", path.string(), word));
  };
  return {part(Split::train, "train"), part(Split::validation, "validation"), part(Split::test, "test")};
}

Splits open_npz(const fs::path& path) {
  const ZipReader zip = in_context(path.string(), [&] { return ZipReader(path); });
  constexpr std::string_view extension = ".npy";
  std::set<std::string> names;
  for (const std::string& name : zip.names()) {
    if (name.ends_with(extension) && !fs::path(name).filename().string().starts_with('.')) {
      names.insert(name.substr(0, name.size() - extension.size()));
    }
  }
  return assemble(path, names, "name the arrays x and y, or x_train, y_train, x_test and y_test",
                  [&](const std::string& name) {
                    return in_context(fmt::format("{}, array '{}'", path.string(), name),
                                      [&] { return read_npy(*zip.open(name + std::string(extension))); });
                  });
}

bool has_idx_name(const std::string& name) {
  return !name.starts_with('.') && std::ranges::any_of(words_of(name), [](const std::string& word) {
    return word.starts_with("idx") || word == "ubyte";
  });
}

Array read_array_file(const fs::path& path, Array (*read)(ByteSource&)) {
  require_readable_file(path);
  return in_context(path.string(), [&] { return read(*open_bytes(path)); });
}

Splits open_idx_folder(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    // Downloaders often leave the packed file beside the unpacked one.
    const bool is_spare = entry.path().extension() == ".gz" && fs::is_regular_file(folder / entry.path().stem());
    if (has_idx_name(name) && !is_spare && !entry.is_directory()) names.insert(name);
  }
  if (error) fail("cannot read {}: {}", folder.string(), error.message());
  return assemble(folder, names, "a folder must hold IDX files with names like train-images-idx3-ubyte.gz",
                  [&](const std::string& name) { return read_array_file(folder / name, read_idx); });
}

}  // namespace

Splits open_data(const fs::path& path) {
  if (std::error_code ignored; fs::is_directory(path, ignored)) return open_idx_folder(path);
  const std::string start = read_file(path, npy_magic.size());
  if (start.starts_with(zip_magic)) return open_npz(path);
  if (start.empty()) fail("{} is empty", path.string());
  if (start != npy_magic && !has_idx_name(path.filename().string())) {
    fail("{} is not in a format that can be read: a .npz or .npy file from numpy, or IDX files", path.string());
  }
  return {Dataset(Examples{{read_array_file(path, start == npy_magic ? read_npy : read_idx)}}, path.string())};
}

void save_npy(const Array& array, const fs::path& path) { write_file(path, npy_bytes(array)); }

}  // namespace fulltilt
