// Reading Parquet files with another library, which hands them over by Apache Arrow's C stream interface. The Python
// package lends pyarrow in this way.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

struct ArrowArrayStream;

namespace fulltilt {

#pragma GCC visibility push(default)

/// Calls `consume` with a stream of the file's record batches, which it need not have released afterwards.
///
/// A column can be used if its type is null, boolean, int64, uint64, float32, float64, decimal128, large_utf8,
/// large_binary, or a large_list of booleans, integers or floats of those types. Give dates and times as text.
using ParquetReader =
    std::function<void(const std::filesystem::path& file, const std::function<void(ArrowArrayStream&)>& consume)>;
/// Without a reader, a Parquet file is an error. Set it before any data is opened.
void set_parquet_reader(ParquetReader reader);

/// Whether any of these files, folders or glob patterns has a Parquet file, so that opening them may need a reader.
bool holds_parquet(const std::vector<std::filesystem::path>& paths);

#pragma GCC visibility pop

}  // namespace fulltilt
