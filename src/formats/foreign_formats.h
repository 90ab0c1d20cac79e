// Formats that people bring and Fulltilt does not read, so that an error can name them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace fulltilt {

struct ForeignFormat {
  /// The rest of a sentence that starts with the file's name, such as "is ARFF, which is not read; save it as CSV".
  std::string explanation;
  bool is_image;
};

/// Recognises the format by the file's first bytes, or else by its extension.
std::optional<ForeignFormat> foreign_format(const std::filesystem::path& file);

}  // namespace fulltilt
