// Splitting CSV text into rows and fields.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fulltilt {

/// The delimiter of a table with one column, whose lines are not split.
inline constexpr char no_delimiter = '\n';

inline bool can_delimit(char c) { return c == '\t' || (c >= ' ' && c <= '~' && c != '"'); }

/// Besides ASCII's spaces, the no-break and ideographic ones go, as do the zero-width space, the byte-order marks that
/// joining files leaves, and the Ctrl-Z that ends a DOS file.
std::string_view trimmed(std::string_view field);

/// LF, CRLF and CR each count as one line break.
int64_t count_line_breaks(std::string_view text);

class RowSplitter {
 public:
  explicit RowSplitter(char delimiter) : delimiter_(delimiter) {}

  /// Takes the next row off the front of `text`. Returns false and takes nothing if there is no row, or if `has_more`
  /// is set and further text could change the row. Errors start with "line N: ".
  bool split(std::string_view& text, bool has_more);

  /// The row's fields, trimmed, and with LF for each line break. They are valid until the next `split`, and only while
  /// the text is.
  const std::vector<std::string_view>& fields() const { return fields_; }
  /// The lines on which the current row and the next row start.
  int64_t line() const { return line_; }
  int64_t next_line() const { return next_line_; }
  /// The positions of the fields that stood in quotes.
  const std::vector<size_t>& quoted() const { return quoted_; }

 private:
  /// These add one field and return where it ends, which is the end of the text if the field may continue beyond it.
  size_t split_plain(std::string_view text, size_t start);
  size_t split_quoted(std::string_view text, size_t quote, bool has_more);
  /// For tab-separated text: whether the lines that a quoted field would span are complete rows by themselves.
  bool spans_whole_rows(std::string_view text, size_t quote, size_t close) const;
  size_t skip_padding(std::string_view text, size_t position) const;
  void unescape_fields();

  char delimiter_;
  std::vector<std::string_view> fields_;
  /// The positions of the fields that have doubled quotes or carriage returns, and the storage for their unescaped
  /// text.
  std::vector<size_t> escaped_;
  std::string unescaped_;
  int64_t line_ = 0;
  int64_t next_line_ = 1;
  int64_t breaks_in_row_ = 0;
  std::vector<size_t> quoted_;
  /// The number of fields in the latest row that had more than one.
  size_t width_ = 0;
  /// Signs that the file's writer quotes fields, as a spreadsheet does. The first sign is weak, and the second is sure.
  bool has_escaped_quotes_ = false;
  bool has_quoted_separators_ = false;
};

}  // namespace fulltilt
