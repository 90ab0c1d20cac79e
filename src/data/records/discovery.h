// Finding the files of each split under the paths that a user gives.
#pragma once

#include <map>

#include "data/records/table_files.h"

namespace fulltilt {

/// Expands glob patterns. Throws for what does not exist, and for a URL, with the command that copies it.
Paths existing_paths(const Paths& given);

/// The tables to look for in a folder. A run stored in format 1 knew only CSV.
enum class FolderTables : uint8_t { all, csv };

/// Empty if there are no TFRecords, tables or images. If there is only one split, it is the training split.
std::map<Split, TableFiles> find_tables(const Paths& paths, const std::string& name, FolderTables wanted);

/// A split's name for messages: "data" if it is the only split, or else such as "data (test)".
std::string name_of_split(const std::string& name, Split split, size_t splits);

}  // namespace fulltilt
