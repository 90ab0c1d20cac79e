#include "formats/csv_rows.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "formats/csv_reader.h"

namespace fulltilt {
namespace {

constexpr size_t npos = std::string_view::npos;

bool is_line_break(char c) { return c == '\n' || c == '\r'; }

/// Python's csv module writes CR CR LF on Windows, unless it is told not to.
size_t line_break_length(std::string_view text) {
  return text.starts_with("\r\n") ? 2 : text.starts_with("\r\r\n") ? 3 : 1;
}

}  // namespace

std::string_view trimmed(std::string_view field) {
  static constexpr std::array<std::string_view, 9> blanks{
      " ", "\t", "\n", "\r", "\x1a", "\xc2\xa0", "\xe3\x80\x80", "\xe2\x80\x8b", "\xef\xbb\xbf"};
  const auto is_plain = [](char c) { return static_cast<signed char>(c) > ' '; };
  for (size_t before = npos; !field.empty() && field.size() != before;) {
    if (is_plain(field.front()) && is_plain(field.back())) break;
    before = field.size();
    for (const std::string_view blank : blanks) {
      if (field.starts_with(blank)) field.remove_prefix(blank.size());
      if (field.ends_with(blank)) field.remove_suffix(blank.size());
    }
  }
  return field;
}

int64_t count_line_breaks(std::string_view text) {
  int64_t count = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!is_line_break(text[i])) continue;
    ++count;
    i += line_break_length(text.substr(i)) - 1;
  }
  return count;
}

bool RowSplitter::split(std::string_view& text, bool has_more) {
  if (text.empty()) return false;
  fields_.clear();
  escaped_.clear();
  breaks_in_row_ = 0;
  quoted_.clear();
  size_t end = 0;
  for (size_t start = 0;; start = end + 1) {
    if (fields_.size() == most_csv_columns) {
      fail("line {}: it has over {} columns, which is the limit", next_line_, most_csv_columns);
    }
    start = skip_padding(text, start);
    end = start < text.size() && text[start] == '"' ? split_quoted(text, start, has_more) : split_plain(text, start);
    if (end == text.size() || is_line_break(text[end])) break;
  }
  // The longest line break has three bytes, and all of it must be in the text.
  if (has_more && end + 3 > text.size()) return false;
  text.remove_prefix(end);
  if (!text.empty()) text.remove_prefix(line_break_length(text));
  line_ = next_line_;
  next_line_ += breaks_in_row_ + 1;
  if (fields_.size() > 1) width_ = fields_.size();
  if (!escaped_.empty()) unescape_fields();
  return true;
}

size_t RowSplitter::skip_padding(std::string_view text, size_t position) const {
  while (position < text.size() && (text[position] == ' ' || text[position] == '\t') && text[position] != delimiter_) {
    ++position;
  }
  return position;
}

size_t RowSplitter::split_plain(std::string_view text, size_t start) {
  size_t end = start;
  while (end < text.size() && text[end] != delimiter_ && !is_line_break(text[end])) ++end;
  fields_.push_back(trimmed(text.substr(start, end - start)));
  return end;
}

bool RowSplitter::spans_whole_rows(std::string_view text, size_t quote, size_t close) const {
  const auto line_from = [&](size_t start) { return text.substr(start, text.find_first_of("\r\n", start) - start); };
  const auto is_whole = [&](std::string_view line) { return std::ranges::count(line, '\t') + size_t{1} == width_; };
  if (breaks_in_row_ > 0 || text.find_first_of("\t\r\n", quote) > close || !is_whole(line_from(0))) return false;
  const size_t next = text.find_first_not_of("\r\n", line_from(0).size());
  return close < next || next == npos || is_whole(line_from(next));
}

size_t RowSplitter::split_quoted(std::string_view text, size_t quote, bool has_more) {
  bool has_doubled_quotes = false;
  size_t close = text.find('"', quote + 1);
  for (; close != npos && text.substr(close).starts_with("\"\""); close = text.find('"', close + 2)) {
    has_doubled_quotes = true;
  }
  const int64_t line = next_line_ + breaks_in_row_;
  // Spreadsheets quote fields between tabs as they do between commas, but most programs write any quote as it is.
  const bool may_be_text = delimiter_ == '\t';
  if (may_be_text && has_more && close != npos && text.find_first_of("\r\n", close) == npos) return text.size();
  if (may_be_text && !has_quoted_separators_ && spans_whole_rows(text, quote, close)) {
    const bool closes_field =
        close != npos && (close + 1 == text.size() || text.find_first_of("\t\r\n", close) == close + 1);
    if (!closes_field || !has_escaped_quotes_) return split_plain(text, quote);
    fail("line {}: a quote may be text, or open a field that runs over whole rows; save the file as CSV", line);
  }
  if (close == npos) {
    if (has_more) return text.size();
    if (may_be_text) return split_plain(text, quote);
    fail("line {}: a quote opens and is never closed; close it, or copy the file again if it is cut short", line);
  }
  const std::string_view inside = text.substr(quote + 1, close - quote - 1);
  const bool has_returns = inside.find('\r') != npos;
  const int64_t breaks = has_returns || inside.find('\n') != npos ? count_line_breaks(inside) : 0;
  const size_t end = skip_padding(text, close + 1);
  if (end < text.size() && text[end] != delimiter_ && !is_line_break(text[end])) {
    // Quotes that enclose nothing special, as in: "Weird Al" Yankovic, are just part of the text.
    if (may_be_text || (breaks == 0 && inside.find(delimiter_) == npos)) return split_plain(text, quote);
    fail("line {}: a quoted field goes on after its closing quote{}; close it, and double any quote inside it", line,
         breaks > 0 ? fmt::format(" on line {}", line + breaks) : "");
  }
  if (has_doubled_quotes || has_returns) escaped_.push_back(fields_.size());
  has_escaped_quotes_ = has_escaped_quotes_ || has_doubled_quotes;
  has_quoted_separators_ = has_quoted_separators_ || breaks > 0 || inside.find(delimiter_) != npos;
  quoted_.push_back(fields_.size());
  fields_.push_back(trimmed(inside));
  breaks_in_row_ += breaks;
  return end;
}

void RowSplitter::unescape_fields() {
  size_t bytes = 0;
  for (const size_t position : escaped_) bytes += fields_[position].size();
  unescaped_.resize(bytes);
  char* to = unescaped_.data();
  for (const size_t position : escaped_) {
    const std::string_view field = fields_[position];
    const char* const start = to;
    for (size_t i = 0; i < field.size();) {
      *to++ = field[i] == '\r' ? '\n' : field[i];
      i += field[i] == '"' ? 2 : field[i] == '\r' ? line_break_length(field.substr(i)) : 1;
    }
    fields_[position] = {start, to};
  }
}

}  // namespace fulltilt
