// Reading the rows of a Parquet file, a batch at a time, from the reader that `set_parquet_reader` was given.
#pragma once

#include <filesystem>

#include "formats/typed_rows.h"

namespace fulltilt {

bool is_parquet_file(const std::filesystem::path& path);

/// Errors name the file.
void read_parquet_rows(const std::filesystem::path& path, const TypedRowVisitor& visit);

}  // namespace fulltilt
