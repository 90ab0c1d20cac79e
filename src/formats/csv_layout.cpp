#include "formats/csv_layout.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "core/check.h"
#include "formats/csv_rows.h"
#include "formats/image.h"

namespace fulltilt {
namespace {

constexpr std::string_view usual_delimiters = ",;\t|";
constexpr size_t most_sampled_rows = 1000;
constexpr size_t most_sampled_fields = 1'000'000;

bool is_number(std::string_view field) { return parse_number(field, '.') || parse_number(field, ','); }
bool is_word(std::string_view field) { return !means_missing(field) && !is_number(field); }

struct Row {
  std::vector<std::string> fields;
  int64_t line;
  bool follows_blank;

  size_t named() const { return fields.size() - std::ranges::count(fields, ""); }
  bool has_number() const { return std::ranges::any_of(fields, is_number); }
  bool is_one_word() const { return fields.size() == 1 && fields[0].find(' ') == std::string::npos; }
  bool has_phrase() const {
    return std::ranges::any_of(fields, [](const std::string& field) { return std::ranges::count(field, ' ') >= 2; });
  }
  bool has_comment_mark() const { return fields[0].starts_with('#') || fields[0].starts_with("//"); }
};

/// The first rows that are not blank, as one delimiter splits them.
class Sample {
 public:
  Sample(std::string_view text, bool has_more, char delimiter, int64_t first_line) : delimiter_(delimiter) {
    read(text, has_more, first_line);
    if (rows_.empty()) return;
    measure();
    header_ = find_header();
  }

  char delimiter() const { return delimiter_; }
  /// Whether the delimiter splits most rows.
  bool is_table() const { return width_ > 1 && header().fields.size() > 1; }
  /// Whether the delimiter splits the header, or makes it fail to parse.
  bool affects_header() const { return rows_.empty() ? !error_.empty() : header().fields.size() > 1; }
  int64_t header_line() const { return header().line; }

  /// A score to compare delimiters by; higher is likelier. A wrong delimiter can split every row evenly, as a comma
  /// does where numbers have decimal commas, but it then splits the header differently.
  std::tuple<bool, int64_t, double> likelihood() const {
    const auto fits = [&](const Row& row) { return row.fields.size() == width_; };
    const auto fitting = static_cast<double>(std::ranges::count_if(body(), fits) + (fits(header()) ? 1 : 0));
    return {body().empty() || fits(body().front()), -header().line,
            fitting / static_cast<double>(body().size() + (error_.empty() ? 1 : 2))};
  }

  /// Whether there are commas below the header, and each is in a number.
  bool has_only_decimal_commas() const {
    bool found = false;
    for (const Row& row : body()) {
      for (const std::string& field : row.fields) {
        if (field.find(',') == std::string::npos) continue;
        if (!is_number(field)) return false;
        found = true;
      }
    }
    return found;
  }

  CsvLayout layout() const {
    if (rows_.empty()) fail("{}", error_.empty() ? "line 1: there is no header and there are no rows" : error_);
    require_names();
    std::vector<std::string> names = header().fields;
    size_t used = filled_width(names);
    for (const Row& row : body()) used = std::max(used, filled_width(row.fields));
    names.resize(std::min(used, names.size()));
    return {delimiter_, header().line, std::move(names), header().fields.size(), width_};
  }

 private:
  const Row& header() const { return rows_[header_]; }
  std::span<const Row> below(size_t row) const { return std::span(rows_).subspan(row + 1); }
  std::span<const Row> body() const { return below(header_); }

  void read(std::string_view text, bool has_more, int64_t first_line) {
    RowSplitter splitter(delimiter_);
    size_t field_count = 0;
    bool follows_blank = false;
    try {
      while (rows_.size() < most_sampled_rows && (field_count < most_sampled_fields || rows_.size() < 8) &&
             splitter.split(text, has_more)) {
        const std::vector<std::string_view>& fields = splitter.fields();
        const bool is_blank = filled_width(fields) == 0 || splitter.line() < first_line;
        if (!is_blank) rows_.push_back({{fields.begin(), fields.end()}, splitter.line(), follows_blank});
        follows_blank = is_blank;
        field_count += is_blank ? 0 : fields.size();
      }
    } catch (const Error& error) {
      // The delimiter may be the wrong one. If it is the right one, the error recurs when the rows are read.
      error_ = error.what();
    }
  }

  /// Finds the table's width from the later half of the rows, which titles and comments do not reach.
  void measure() {
    const auto comments = std::ranges::find_if_not(rows_, &Row::has_comment_mark) - rows_.begin();
    const size_t first = comments < std::ssize(rows_) ? comments : 0;
    const std::span<const Row> later = std::span(rows_).subspan((first + rows_.size()) / 2);
    std::map<size_t, size_t> counts;
    for (const Row& row : later) ++counts[row.fields.size()];
    size_t most = 0;
    for (const auto& [width, count] : counts) {
      if (count >= most) std::tie(width_, most) = std::pair(width, count);
    }
    for (const Row& row : later) {
      if (row.fields.size() == width_) used_width_ = std::max(used_width_, filled_width(row.fields));
    }
  }

  /// Whether the row has no numbers, but stands above a column of them.
  bool names_numbers(size_t row) const {
    if (rows_[row].has_number()) return false;
    for (size_t column = 0; column < rows_[row].fields.size(); ++column) {
      const auto holds = [&](auto is_kind) {
        return std::ranges::any_of(below(row), [&](const Row& other) {
          return column < other.fields.size() && is_kind(other.fields[column]);
        });
      };
      if (is_word(rows_[row].fields[column]) && !holds(is_word) && holds(is_number)) return true;
    }
    return false;
  }

  bool spans_table(const Row& row) const {
    const size_t filled = filled_width(row.fields);
    return filled >= used_width_ && filled <= width_ && (row.fields.size() > 1 || width_ == 1);
  }

  /// A comment mark alone does not decide, because NumPy writes the header "# x,y", and a column may be named "#".
  bool is_comment(size_t row) const {
    if (!rows_[row].has_comment_mark() || below(row).empty()) return false;
    const Row& next = rows_[row + 1];
    if (!spans_table(rows_[row])) return true;
    const std::string& first = rows_[row].fields[0];
    const bool is_prose = first.starts_with("# ") || first.starts_with("##") || first.starts_with("// ");
    if (next.has_comment_mark()) return is_prose || (first == "#" && width_ == 1);
    return is_prose ? !next.has_number() : names_numbers(row + 1);
  }

  size_t find_header() const {
    size_t first = 0;
    while (is_comment(first)) ++first;
    if (width_ == 1) return first;
    size_t wide = first;
    while (wide < rows_.size() && (is_comment(wide) || !spans_table(rows_[wide]))) ++wide;
    if (wide == rows_.size()) return first;
    // A title may have as many fields as the table by chance.
    if (below(wide).size() > 1 && rows_[wide + 1].follows_blank && !rows_[wide + 2].follows_blank &&
        names_numbers(wide + 1)) {
      return wide + 1;
    }
    const bool has_number = rows_[wide].has_number();
    if (wide == first || (rows_[wide].follows_blank && !has_number) || names_numbers(wide)) return wide;
    // A lone word above phrases names one column of sentences, which have commas in them.
    if (delimiter_ == ',' && rows_[first].is_one_word() && rows_[wide].has_phrase()) return first;
    // Failing those signs, an earlier row that has several names is a header with too few fields, and not a title.
    for (size_t row = first; row < wide; ++row) {
      const size_t named = rows_[row].named();
      const bool is_alone = named == 1 && (rows_[row].fields.size() == 1 || used_width_ > 2);
      if (!is_alone && !is_comment(row) && (has_number || 2 * named > used_width_)) return row;
    }
    return wide;
  }

  /// Whether the header is 0, 1, 2 and so on, as pandas names columns by default. Fewer than three could well be data.
  bool header_counts_from_zero() const {
    int64_t count = 0;
    for (const std::string& name : header().fields) {
      if (!name.empty() && name != std::to_string(count++)) return false;
    }
    return count >= 3;
  }

  /// Whether a word of the row turns up again in its column, as a category does and a name does not.
  bool recurs_below(size_t row) const {
    const std::vector<std::string>& fields = rows_[row].fields;
    return std::ranges::any_of(below(row), [&](const Row& other) {
      if (other.fields.size() != fields.size() || other.fields == fields) return false;
      for (size_t i = 0; i < fields.size(); ++i) {
        if (other.fields[i] == fields[i] && is_word(fields[i])) return true;
      }
      return false;
    });
  }

  /// Numbers alone do not make the row data, because some names are numbers, such as years.
  bool header_is_data() const {
    if (std::ranges::any_of(header().fields, has_image_extension)) return true;
    if (!header().has_number() || header_counts_from_zero()) return false;
    return std::ranges::none_of(header().fields, is_word) || recurs_below(header_);
  }

  /// Units or a second header would turn every column of numbers into one of words.
  bool has_second_header() const {
    constexpr size_t enough_rows = 10;
    if (body().size() < enough_rows || !names_numbers(header_ + 1)) return false;
    const std::vector<std::string>& fields = body().front().fields;
    return fields.size() == width_ && fields != header().fields && !recurs_below(header_ + 1);
  }

  void require_names() const {
    if (has_second_header()) {
      fail(
          "line {}: the row has words above numbers, as units or a second header do; keep just one row of names, "
          "and write NA for a missing number",
          body().front().line);
    }
    if (header_is_data()) {
      const bool may_be_one_column = delimiter_ == ',' && header_ > 0 && rows_[header_ - 1].fields.size() == 1;
      fail("line {}: the first row holds values, not names, so there is no header; add a line that names the columns{}",
           header().line, may_be_one_column ? ". If this is one column with commas in it, pass --delimiter ';'" : "");
    }
    std::map<std::string_view, size_t> columns;
    for (size_t i = 0; i < header().fields.size(); ++i) {
      const std::string& name = header().fields[i];
      const auto [earlier, is_new] = columns.emplace(name, i);
      if (is_new || name.empty()) continue;
      fail("line {}: columns {} and {} are both named '{}'; rename one, or add a header if this row is not one",
           header().line, earlier->second + 1, i + 1, name);
    }
  }

  char delimiter_;
  std::vector<Row> rows_;
  std::string error_;
  /// How many fields most rows have, and how many of those fields are ever filled.
  size_t width_ = 0;
  size_t used_width_ = 0;
  size_t header_ = 0;
};

/// Excel takes a first line such as "sep=;".
std::optional<char> declared_delimiter(std::string_view text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  if (line.starts_with('"')) line.remove_prefix(1);
  if (line.size() < 5 || !(line.starts_with("sep=") || line.starts_with("SEP="))) return std::nullopt;
  const char delimiter = line[4];
  if (!can_delimit(delimiter) || line.find_first_not_of(std::string{delimiter, '"', ' '}, 5) != std::string::npos) {
    return std::nullopt;
  }
  return delimiter;
}

std::string quoted(char delimiter) { return delimiter == '\t' ? "a tab" : fmt::format("'{}'", delimiter); }

const Sample& likeliest(std::span<const Sample> tables) {
  const Sample* best = &*std::ranges::max_element(tables, {}, &Sample::likelihood);
  for (const Sample& other : tables) {
    if (&other <= best || other.likelihood() != best->likelihood()) continue;
    if (best->delimiter() != ',' || !other.has_only_decimal_commas()) {
      fail("line {}: both {} and {} split every row evenly; say which is the delimiter with --delimiter",
           best->header_line(), quoted(best->delimiter()), quoted(other.delimiter()));
    }
    best = &other;
  }
  return *best;
}

}  // namespace

CsvLayout find_layout(std::string_view start, bool has_more, std::optional<char> delimiter) {
  const std::optional<char> declared = declared_delimiter(start);
  if (delimiter || declared)
    return Sample(start, has_more, delimiter ? *delimiter : *declared, declared ? 2 : 1).layout();
  std::vector<Sample> tables;
  std::optional<Sample> ragged;
  for (const char candidate : usual_delimiters) {
    if (start.find(candidate) == std::string_view::npos) continue;
    Sample sample(start, has_more, candidate, 1);
    if (sample.is_table()) {
      tables.push_back(std::move(sample));
    } else if (!ragged && sample.affects_header()) {
      ragged = std::move(sample);
    }
  }
  if (!tables.empty()) return likeliest(tables).layout();
  return ragged ? ragged->layout() : Sample(start, has_more, no_delimiter, 1).layout();
}

}  // namespace fulltilt
