#include "formats/text_reader.h"

#include <algorithm>
#include <array>

#include "core/check.h"
#include "core/files.h"
#include "formats/csv_reader.h"
#include "formats/utf8.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr size_t piece_bytes = size_t{1} << 16;
constexpr size_t encoding_sample_bytes = 4096;

ReadAhead open_content(const fs::path& path) { return {path, is_gzip(read_file(path, 3))}; }

std::string_view peek_at_most(ReadAhead& content, size_t bytes) { return content.peek(bytes).substr(0, bytes); }

/// Empty if the start does not show it.
std::string evident_encoding(std::string_view start) {
  if (start.starts_with("\xef\xbb\xbf")) return "UTF-8";
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.starts_with("\xff\xfe")) return "UTF-16LE";
  if (start.starts_with("\xfe\xff")) return "UTF-16BE";
  // In any language, delimiters, digits and line breaks have a zero byte in UTF-16, and always on the same side.
  std::array<size_t, 2> zeros{};
  for (size_t i = 0; i < start.size(); ++i) zeros[i % 2] += start[i] == '\0' ? 1 : 0;
  const size_t enough = std::max<size_t>(2, start.size() / 200);
  if (zeros[1] >= enough && zeros[1] > 2 * zeros[0]) return "UTF-16LE";
  if (zeros[0] >= enough && zeros[0] > 2 * zeros[1]) return "UTF-16BE";
  return "";
}

/// Other encodings seldom make valid UTF-8 by chance, so a file with much of it is UTF-8 with some damage.
bool is_mostly_utf8(const fs::path& path) {
  ReadAhead content = open_content(path);
  int64_t characters = 0;
  int64_t faults = 0;
  for (std::string_view bytes; !(bytes = content.peek(longest_utf8_character)).empty();) {
    const std::string_view valid = bytes.substr(0, utf8_prefix(bytes));
    characters += std::ranges::count_if(valid, [](char byte) { return (byte & 0xc0) == 0xc0; });
    faults += valid.empty() ? 1 : 0;
    content.skip(std::max<size_t>(valid.size(), 1));
  }
  return characters >= faults;
}

size_t append_utf8(std::string_view bytes, std::string& text) {
  const size_t valid = utf8_prefix(bytes);
  text += bytes.substr(0, valid);
  return valid;
}

bool is_control(char c) {
  return static_cast<uint8_t>(c) < ' ' && "\t\n\v\f\r\x1a\x1b"sv.find(c) == std::string_view::npos;
}

}  // namespace

TextReader::TextReader(const fs::path& path, const std::string& encoding) : path_(path), content_(open_content(path)) {
  const std::string evident = evident_encoding(peek_at_most(content_, encoding_sample_bytes));
  if (!encoding.empty() || !evident.empty()) use_encoding(encoding.empty() ? evident : encoding);
}

void TextReader::use_encoding(const std::string& encoding) {
  encoding_ = encoding;
  if (encoding == "UTF-8") return;
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    fail("the encoding '{}' is not known; `iconv --list` gives the names that --encoding takes", encoding);
  }
  converter_.reset(converter);
}

bool TextReader::append_to(std::string& text) {
  if (has_met_zero_)
    fail("it has a zero byte, so it is not text; save it as CSV, or name its encoding with --encoding");
  const std::string_view bytes = peek_at_most(content_, piece_bytes);
  if (encoding_.empty() && ascii_prefix(bytes) < bytes.size()) {
    use_encoding(is_mostly_utf8(path_) ? "UTF-8" : "WINDOWS-1252");
  }
  const size_t before = text.size();
  const size_t taken = converter_ ? append_converted(bytes, text) : append_utf8(bytes, text);
  if (taken == 0) {
    if (!content_.damage().empty()) fail("{}; copy it again", content_.damage());
    if (bytes.empty()) return false;
    fail("the byte 0x{:02x} is not valid here in {}; correct it, or name the file's encoding with --encoding",
         static_cast<uint8_t>(bytes[0]), encoding_);
  }
  content_.skip(taken);
  if (const size_t zero = text.find('\0', before); zero != std::string::npos) {
    has_met_zero_ = true;
    text.resize(zero);
  }
  return true;
}

size_t TextReader::append_converted(std::string_view bytes, std::string& text) {
  const size_t before = text.size();
  size_t room = (3 * bytes.size()) + 16;
  text.resize(before + room);
  auto* from = const_cast<char*>(bytes.data());
  size_t left = bytes.size();
  char* to = &text[before];
  // Whatever stops it, a fault or half a character, is met again at the start of the next piece.
  iconv(converter_.get(), bytes.empty() ? nullptr : &from, &left, &to, &room);
  text.resize(text.size() - room);
  return bytes.size() - left;
}

bool is_text_file(const fs::path& path) {
  ReadAhead content = open_content(path);
  const std::string_view start = peek_at_most(content, encoding_sample_bytes);
  if (start.empty()) return false;
  std::string text(start);
  if (!evident_encoding(start).empty()) {
    text.clear();
    try {
      TextReader reader(path, "");
      // A second piece has to be asked for to learn why the first was short.
      if (reader.append_to(text) && text.size() < encoding_sample_bytes / 4) reader.append_to(text);
    } catch (const Error&) {
      return false;
    }
    text.resize(std::min(text.size(), encoding_sample_bytes));
  }
  return text.find('\0') == std::string::npos && std::ranges::count_if(text, is_control) <= std::ssize(text) / 100;
}

}  // namespace fulltilt
