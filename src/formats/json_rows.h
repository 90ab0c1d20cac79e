// Reading JSON Lines, or one JSON array of records, in memory that does not grow with the file.
#pragma once

#include <filesystem>

#include "formats/typed_rows.h"

namespace fulltilt {

/// The longest record, in bytes of UTF-8.
inline constexpr size_t largest_json_record = size_t{64} << 20;

/// Whether the file, gzipped or not, starts as an object or an array of objects does.
bool starts_as_json_rows(const std::filesystem::path& path);
/// Whether the file starts with an array of records or with several records, and so is not just any JSON.
bool holds_json_rows(const std::filesystem::path& path);

/// Gives each record in turn. Python's NaN and Infinity are accepted. `encoding` is as for `TextReader`. Errors name
/// the file and the line.
void read_json_rows(const std::filesystem::path& path, const std::string& encoding, const TypedRowVisitor& visit);

}  // namespace fulltilt
