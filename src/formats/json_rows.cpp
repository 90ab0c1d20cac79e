#include "formats/json_rows.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "core/files.h"
#include "formats/csv_rows.h"
#include "formats/json.h"
#include "formats/text_reader.h"

namespace fulltilt {
namespace {

constexpr std::string_view utf8_mark = "\xef\xbb\xbf";
constexpr std::string_view as_records =
    "write one object for each example, as pandas's to_json(path, orient='records', lines=True) does";

/// A file's text, a byte at a time, with the words that Python adds to JSON turned into strings.
class JsonText {
 public:
  explicit JsonText(TextReader& reader) : reader_(reader) {}

  /// All that the parser asks of an input iterator. The default one is the end.
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = std::ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return text->peek(); }
    Iterator& operator++() {
      text->advance();
      return *this;
    }
    bool operator==(const Iterator& /*end*/) const { return text->is_at_end(); }

    JsonText* text = nullptr;
  };

  int64_t line() const { return line_; }
  void begin_record() { record_bytes_ = 0; }

  bool is_at_end() {
    constexpr size_t longest_word = 9;
    while (has_more_ && text_.size() - position_ < longest_word) {
      text_.erase(0, std::exchange(position_, 0));
      try {
        has_more_ = reader_.append_to(text_);
      } catch (const Error& error) {
        fail("line {}: {}", line_ + count_line_breaks(text_), error.what());
      }
    }
    return position_ == text_.size();
  }

  /// Skips spaces, and the byte-order marks that joining files leaves. Returns whether anything follows.
  bool skip_blanks() {
    for (; !is_at_end(); advance()) {
      begin_record();
      if (rest().starts_with(utf8_mark)) {
        position_ += utf8_mark.size() - 1;
      } else if (std::string_view(" \t\r\n\x1a\x1e").find(rest()[0]) == std::string_view::npos) {
        return true;
      }
    }
    return false;
  }

  bool take(char mark) {
    const bool is_next = skip_blanks() && rest()[0] == mark;
    if (is_next) advance();
    return is_next;
  }

 private:
  std::string_view rest() const { return std::string_view(text_).substr(position_); }

  char peek() {
    // Each becomes what pandas would write in CSV.
    static constexpr std::array<std::pair<std::string_view, std::string_view>, 3> words{
        {{"NaN", "\"\""}, {"Infinity", "\"inf\""}, {"-Infinity", "\"-inf\""}}};
    const char next = text_[position_];
    if (is_in_string_ || (next != 'N' && next != 'I' && next != '-')) return next;
    for (const auto& [word, spelling] : words) {
      if (!rest().starts_with(word)) continue;
      std::fill_n(&text_[position_], word.size(), ' ');
      spelling.copy(&text_[position_], spelling.size());
    }
    return text_[position_];
  }

  void advance() {
    const char c = text_[position_++];
    if (c == '"' && !is_escaped_) is_in_string_ = !is_in_string_;
    is_escaped_ = c == '\\' && !is_escaped_;
    if (c == '\r' || (c == '\n' && last_ != '\r')) ++line_;
    last_ = c;
    if (++record_bytes_ > largest_json_record)
      fail("line {}: a record is over {} MiB, which is the limit; {}", line_, largest_json_record >> 20, as_records);
  }

  TextReader& reader_;
  std::string text_;
  size_t position_ = 0;
  bool has_more_ = true;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  char last_ = 0;
  int64_t line_ = 1;
  size_t record_bytes_ = 0;
};

/// Takes the parser's events for one record. Unlike a parsed document, they give each number as it was written.
class JsonRecord {
 public:
  using Kind = TypedValue::Kind;

  std::vector<TypedField> fields;
  /// Why parsing was stopped.
  std::string flaw;

  bool null() {
    if (depth_ > 1) list_.add_null();
    return set({});
  }
  bool boolean(bool truth) { return depth_ > 1 ? add(truth ? 1 : 0, true) : set(boolean_value(truth)); }
  bool number_integer(int64_t number) { return integer(number); }
  bool number_unsigned(uint64_t number) { return integer(number); }
  bool number_float(double number, const std::string& text) {
    if (depth_ > 1) return add(number, false);
    // The parser takes an integer beyond 64 bits for a float, and writes the locale's decimal mark.
    TypedValue value{text.find_first_not_of("-0123456789") == std::string::npos ? Kind::integer : Kind::real, text};
    std::ranges::replace(value.bytes, ',', '.');
    return set(std::move(value));
  }
  bool string(const std::string& text) {
    if (depth_ <= 1) return set({Kind::string, text});
    text.empty() ? list_.add_null() : list_.spoil("holds a list of other things than numbers");
    return true;
  }
  static bool binary(const Json::binary_t& /*bytes*/) { return false; }

  bool start_object(size_t /*size*/) { return open(true); }
  bool key(const std::string& name) {
    if (depth_ == 1) fields.push_back({name});
    return true;
  }
  bool end_object() { return close(); }
  bool start_array(size_t /*size*/) { return depth_ == 0 ? set({}) : open(false); }
  bool end_array() { return close(); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    // The library's message has a prefix, counts lines from the record's start, and quotes a token of any length.
    std::string_view cause = error.what();
    cause = cause.substr(0, cause.find("; last read"));
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    constexpr size_t longest = 120;
    flaw = fmt::format("the record is not valid JSON ({}); correct it or remove it", cause.substr(0, longest));
    return false;
  }

 private:
  template <class Integer>
  bool integer(Integer number) {
    return depth_ > 1 ? add(static_cast<double>(number), true) : set({Kind::integer, std::to_string(number)});
  }

  bool add(double number, bool is_integer) {
    list_.add(number, is_integer);
    return true;
  }

  bool set(TypedValue value) {
    if (depth_ == 0) flaw = fmt::format("the record is not an object with named values; {}", as_records);
    if (depth_ == 1) fields.back().value = std::move(value);
    return depth_ > 0;
  }

  bool open(bool is_object) {
    if (++depth_ == 2) list_ = {};
    if (depth_ > (is_object ? 1 : 2)) list_.spoil("holds nested values");
    return true;
  }

  bool close() { return --depth_ != 1 || set(list_.value()); }

  int64_t depth_ = 0;
  /// The value that is open inside the record. Unless that is a flat list of numbers, it is spoilt.
  NumberList list_;
};

/// The records of one file. Errors start with "line N: ".
class JsonRecords {
 public:
  explicit JsonRecords(TextReader& reader) : text_(reader), is_array_(text_.take('[')) {}

  bool is_array() const { return is_array_; }
  bool is_at_end() { return !text_.skip_blanks(); }

  /// The row is valid until the next call.
  std::optional<TypedRow> next() {
    if (!(is_array_ ? has_next_in_array() : text_.skip_blanks())) return std::nullopt;
    const int64_t line = text_.line();
    ++count_;
    record_.fields.clear();
    text_.begin_record();
    if (!Json::sax_parse(JsonText::Iterator{&text_}, JsonText::Iterator{}, &record_, Json::input_format_t::json, false))
      fail("line {}{}: {}", line, is_array_ ? fmt::format(", record {}", count_) : "", record_.flaw);
    // An array is often all on one line.
    return TypedRow{record_.fields, is_array_ ? "record" : "line", is_array_ ? count_ : line};
  }

 private:
  bool has_next_in_array() {
    if (text_.take(']')) {
      if (!is_at_end()) fail("line {}: there is more after the array of records; {}", text_.line(), as_records);
      return false;
    }
    if (is_at_end()) fail("line {}: the array of records is never closed; the file may be cut short", text_.line());
    if (count_ > 0 && !text_.take(',')) fail("line {}: a comma is missing after record {}", text_.line(), count_);
    text_.skip_blanks();
    return true;
  }

  JsonText text_;
  bool is_array_;
  JsonRecord record_;
  int64_t count_ = 0;
};

/// Whether a file's only object seems to hold a whole table, by columns or under a key such as "data".
bool wraps_table(std::span<const TypedField> fields, const std::filesystem::path& path) {
  const auto is_nested = [](const TypedField& field) { return field.value.kind == TypedValue::Kind::other; };
  const auto is_scalar = [](const TypedField& field) { return field.value.kind < TypedValue::Kind::floats; };
  const bool is_named_as_lines = (path.extension() == ".gz" ? path.stem() : path).extension() != ".json";
  if (is_named_as_lines) return !fields.empty() && std::ranges::all_of(fields, is_nested);
  return std::ranges::any_of(fields, is_nested) || (fields.size() > 1 && std::ranges::none_of(fields, is_scalar));
}

}  // namespace

bool starts_as_json_rows(const std::filesystem::path& path) {
  constexpr size_t enough = 256;
  ReadAhead content(path, is_gzip(read_file(path, 3)));
  std::string start(content.peek(enough).substr(0, enough));
  if (start.starts_with(utf8_mark)) start.erase(0, utf8_mark.size());
  std::erase_if(start, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  return start.starts_with("{\"") || start.starts_with("[{");
}

bool holds_json_rows(const std::filesystem::path& path) try {
  TextReader reader(path, "");
  JsonRecords records(reader);
  return records.next() && (records.is_array() || !records.is_at_end());
} catch (const Error&) {
  return false;
}

void read_json_rows(const std::filesystem::path& path, const std::string& encoding, const TypedRowVisitor& visit) {
  // Only the reader's errors get the file's name. Those that `visit` throws pass unchanged.
  const auto in_file = [&](const auto& body) {
    try {
      return body();
    } catch (const Error& error) {
      fail("{}, {}", path.string(), error.what());
    }
  };
  TextReader reader(path, encoding);
  JsonRecords records = in_file([&] { return JsonRecords(reader); });
  const auto next = [&] { return records.next(); };
  std::optional<TypedRow> row = in_file(next);
  if (row && !records.is_array() && in_file([&] { return records.is_at_end(); }) && wraps_table(row->fields, path))
    fail("{} is one JSON object, and not a record for each example; {}", path.string(), as_records);
  for (; row; row = in_file(next)) visit(*row);
}

}  // namespace fulltilt
