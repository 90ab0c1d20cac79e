// Writing CSV.
#pragma once

#include <string>
#include <string_view>

namespace fulltilt {

/// Quoted where it must be, and kept from being taken for a formula by a spreadsheet.
inline std::string csv_text_field(std::string_view text) {
  std::string field = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  return text.find_first_of(",\"\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

}  // namespace fulltilt
