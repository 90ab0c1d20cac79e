// JSON Lines: names and strings are valid UTF-8, numbers read as numbers, and lines never go back.
#include "core/check.h"
#include "formats/csv_reader.h"
#include "formats/json_rows.h"
#include "formats/samples.h"
#include "formats/unicode.h"
#include "fuzz/fuzz_target.h"

namespace fulltilt::test {

void read_input(std::string_view bytes) {
  using Kind = TypedValue::Kind;
  const MemoryFile file(bytes);
  starts_as_json_rows(file.path());
  holds_json_rows(file.path());
  int64_t last = 1;
  read_json_rows(file.path(), "", [&](const TypedRow& row) {
    ensure(row.number >= last, "a row is out of order");
    last = row.number;
    for (const auto& [name, value] : row.fields) {
      ensure(utf8_prefix(name) == name.size(), "a name is not UTF-8");
      if (value.kind == Kind::string) ensure(utf8_prefix(value.bytes) == value.bytes.size(), "a string is not UTF-8");
      if (value.kind == Kind::integer || value.kind == Kind::real)
        ensure(parse_number(value.bytes, '.').has_value(), "a number does not read as one");
    }
  });
}

std::vector<std::string> seeds() {
  const std::string record = R"({"id": 123456789012345678901, "text": "a \"\u00e9\"", "x": -1.5e3, "is": true})";
  const std::string lines = record + "\r\n\n" + R"({"x": NaN, "y": -Infinity, "list": [1, 2.5], "in": {"a": [null]}})";
  return {lines, gzip_bytes(lines), "\xff\xfe" + utf16_bytes(lines, false), "[" + record + ",\n" + record + "]"};
}

}  // namespace fulltilt::test
