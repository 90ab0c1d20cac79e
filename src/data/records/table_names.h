// What the names of files say of the tables in them: their format, their split, and which are shards of one.
#pragma once

#include "data/records/table_files.h"

namespace fulltilt {

/// CSV, Parquet or JSON, if the file's extension is of one of those.
std::optional<TableFiles::Format> format_by_name(const std::filesystem::path& file);

/// The split that the file's name mentions, or else the split of its nearest such folder below `root`.
std::optional<Split> split_of(const std::filesystem::path& file, const std::filesystem::path& root);

/// Chooses a table for each split from `tables`, which lie below `folder` and are sorted. Throws if that is ambiguous.
std::map<Split, TableFiles> tables_by_split(const Paths& tables, const std::filesystem::path& folder);

}  // namespace fulltilt
