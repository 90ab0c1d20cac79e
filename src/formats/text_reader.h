// A text file as UTF-8, a piece at a time, whatever its encoding, and gzipped or not.
#pragma once

#include <iconv.h>

#include "formats/read_ahead.h"

namespace fulltilt {

class TextReader {
 public:
  /// Without an `encoding`, a byte-order mark or the places of zero bytes show UTF-16. Any other file is UTF-8 if all
  /// of it is valid as that, and Windows-1252 if most of what is beyond ASCII is not.
  TextReader(const std::filesystem::path& path, const std::string& encoding);

  /// Adds the next piece to `text`, and returns false at the end. What cannot be decoded is an Error only once all
  /// before it has been given, so that the caller can name the line.
  bool append_to(std::string& text);

 private:
  void use_encoding(const std::string& encoding);
  /// Returns how many of the bytes it took.
  size_t append_converted(std::string_view bytes, std::string& text);

  std::filesystem::path path_;
  ReadAhead content_;
  /// Empty while all has been ASCII, which spares most files a second reading.
  std::string encoding_;
  /// None for UTF-8.
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  bool has_met_zero_ = false;
};

}  // namespace fulltilt
