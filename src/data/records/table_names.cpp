#include "data/records/table_names.h"

#include <cstdlib>

#include "core/check.h"
#include "core/names.h"
#include "data/array_names.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

struct Shard {
  /// What the paths of all the shards of one table start with.
  fs::path table;
  /// How many shards the table has, or 0 if the name does not say.
  size_t count = 0;
};

/// Knows the names that Hugging Face, Spark and Dask give: train-00001-of-00004, 0001, part-00001 and part.1.
std::optional<Shard> shard_named(const fs::path& file) {
  constexpr const char* digits = "0123456789";
  const std::string name = file.filename().string();
  if (const size_t of = name.find("-of-"); of != std::string::npos && name.find_last_of(digits, of) + 1 == of) {
    const std::string start = name.substr(0, name.find_last_not_of(digits, of - 1) + 1);
    return Shard{file.parent_path() / start, std::strtoul(&name[of + 4], nullptr, 10)};
  }
  const bool is_part = (name.starts_with("part-") || name.starts_with("part.")) && name.find_first_of(digits) == 5;
  const bool is_number =
      name.starts_with("0") && name.find('.') >= 4 && name.find_first_not_of(digits) == name.find('.');
  if (!is_part && !is_number) return std::nullopt;
  return Shard{file.parent_path() / (is_part ? "part" : "")};
}

void require_one_table(const Paths& files) {
  const std::optional<Shard> first = shard_named(files[0]);
  for (const fs::path& file : std::span(files).subspan(1)) {
    if (const std::optional<Shard> shard = shard_named(file);
        !first || !shard || shard->table != first->table || shard->count != first->count) {
      fail("{} and {} could each be the table to read; name one, or with a pattern all that belong together",
           files[0].string(), file.string());
    }
  }
  if (first && first->count != 0 && first->count != files.size()) {
    fail("{} is one of {} shards, and its folder has {}; copy them again, or name the shards that are there",
         files[0].string(), first->count, files.size());
  }
}

}  // namespace

std::optional<TableFiles::Format> format_by_name(const fs::path& file) {
  using enum TableFiles::Format;
  static const NameTable<TableFiles::Format> extensions{{".csv", csv},    {".tsv", csv},    {".parquet", parquet},
                                                        {".pq", parquet}, {".jsonl", json}, {".ndjson", json},
                                                        {".json", json}};
  const auto* format =
      find_named(extensions, lower_case((file.extension() == ".gz" ? file.stem() : file).extension().string()));
  return format != nullptr ? std::optional(*format) : std::nullopt;
}

std::optional<Split> split_of(const fs::path& file, const fs::path& root) {
  for (fs::path rest = root.empty() ? file.filename() : file.lexically_relative(root); !rest.empty();
       rest = rest.parent_path()) {
    if (const std::optional<Split> split = split_named_in(rest.filename().string())) return split;
  }
  return std::nullopt;
}

std::map<Split, TableFiles> tables_by_split(const Paths& tables, const fs::path& folder) {
  std::map<Split, TableFiles> splits;
  for (const fs::path& file : tables) {
    const TableFiles::Format format = format_by_name(file).value();
    const Split split = split_of(file, folder).value_or(Split::train);
    TableFiles& own = splits.try_emplace(split, TableFiles{format}).first->second;
    // A table in several formats is taken to be the same in each.
    if (format < own.format) own = {format};
    if (format == own.format) own.paths.push_back(file);
  }
  for (const auto& entry : splits) require_one_table(entry.second.paths);
  return splits;
}

}  // namespace fulltilt
