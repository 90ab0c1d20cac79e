// Reading CSV as people and spreadsheets save it, in memory that does not grow with the file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fulltilt {

inline constexpr size_t most_csv_columns = 1'000'000;
/// In bytes of UTF-8. It bounds a field too.
inline constexpr size_t largest_csv_row = size_t{64} << 20;

/// What is left out is worked out from the file.
struct CsvOptions {
  std::optional<char> delimiter{};
  /// By iconv's name.
  std::string encoding{};
};

struct CsvHeader {
  /// Distinct and trimmed. A column without a name, such as pandas's index, has an empty one; only those may repeat.
  std::vector<std::string> names;
  char delimiter = ',';
};

/// Whether it starts as text does, in any encoding that `read_csv` finds, gzipped or not.
bool is_text_file(const std::filesystem::path& path);

/// Gives the header, and then each row that is not blank: a trimmed UTF-8 field for each name, and the line that the
/// row starts on, from 1. Errors name the file and the line.
void read_csv(const std::filesystem::path& path, const CsvOptions& options,
              const std::function<void(const CsvHeader&)>& on_header,
              const std::function<void(std::span<const std::string_view> fields, int64_t line)>& on_row);

/// Whether a field is one of the usual ways to say that there is no value: empty, NA, N/A, NaN, null, #N/A, ? and so
/// on.
bool means_missing(std::string_view field);

/// The number that the whole field spells with this decimal mark, which is '.' or ','. The other mark, a space or an
/// apostrophe may group its thousands. So "1,234" is a number both ways, and a different one.
std::optional<double> parse_number(std::string_view field, char decimal_mark);

}  // namespace fulltilt
