#include "formats/parquet_rows.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "core/check.h"
#include "core/files.h"
#include "formats/arrow_abi.h"
#include "fulltilt/parquet.h"

namespace fulltilt {
namespace {

ParquetReader& parquet_reader() {
  static ParquetReader reader;
  return reader;
}

template <class Struct>
struct ArrowOwner : Struct {
  ArrowOwner() : Struct{} {}
  ArrowOwner(const ArrowOwner&) = delete;
  ArrowOwner& operator=(const ArrowOwner&) = delete;
  ~ArrowOwner() {
    if (this->release != nullptr) this->release(this);
  }
};

/// One column of a batch, or the items of its lists.
class ArrowColumn {
 public:
  using Kind = TypedValue::Kind;

  ArrowColumn(const ArrowSchema& schema, const ArrowArray& array)
      : schema_(schema), array_(array), format_(schema.dictionary != nullptr ? "" : schema.format) {}

  TypedValue at(int64_t i) const {
    if (is_null(i)) return {};
    if (format_ == "b") return boolean_value(bit(1, i));
    if (format_ == "l") return {Kind::integer, std::to_string(element<int64_t>(i))};
    if (format_ == "L") return {Kind::integer, std::to_string(element<uint64_t>(i))};
    if (format_ == "f") return real_value(element<float>(i));
    if (format_ == "g") return real_value(element<double>(i));
    if (format_ == "U" || format_ == "Z") {
      const auto* bytes = static_cast<const char*>(array_.buffers[2]);
      return {format_ == "U" ? Kind::string : Kind::binary,
              {bytes + element<int64_t>(i), bytes + element<int64_t>(i + 1)}};
    }
    if (format_ == "+L") return list_value(i);
    // "d:10,2" has two decimals. A third number is the width in bits, if that is not 128.
    if (format_.starts_with("d:") && (format_.find(',') == format_.rfind(',') || format_.ends_with(",128")))
      return decimal_value(element<__int128_t>(i), std::strtol(&format_[format_.find(',') + 1], nullptr, 10));
    return {Kind::other, format_.starts_with('+') ? "holds nested values" : "holds values of a type that is not read"};
  }

 private:
  bool bit(int buffer, int64_t i) const {
    const int64_t position = array_.offset + i;
    return ((static_cast<const uint8_t*>(array_.buffers[buffer])[position / 8] >> (position % 8)) & 1) != 0;
  }

  bool is_null(int64_t i) const {
    return format_ == "n" || (array_.null_count != 0 && array_.buffers[0] != nullptr && !bit(0, i));
  }

  /// A buffer need not be aligned.
  template <class Element>
  Element element(int64_t i) const {
    Element value{};
    std::memcpy(&value, static_cast<const char*>(array_.buffers[1]) + ((array_.offset + i) * sizeof value),
                sizeof value);
    return value;
  }

  /// An infinity becomes the word that pandas would write in CSV.
  template <class Real>
  static TypedValue real_value(Real number) {
    if (std::isnan(number)) return {};
    return {std::isinf(number) ? Kind::string : Kind::real, fmt::format("{}", number)};
  }

  static TypedValue decimal_value(__int128_t digits, int64_t scale) {
    std::string text = fmt::format("{}", digits);
    if (scale == 0) return {Kind::integer, text};
    if (scale < 0) return {Kind::real, fmt::format("{}e{}", text, -scale)};
    const int64_t sign = digits < 0 ? 1 : 0;
    text.insert(sign, std::max<int64_t>(scale + 1 + sign - std::ssize(text), 0), '0');
    return {Kind::real, text.insert(text.size() - scale, ".")};
  }

  TypedValue list_value(int64_t i) const {
    const ArrowColumn items(*schema_.children[0], *array_.children[0]);
    NumberList list;
    for (auto item = element<int64_t>(i); item < element<int64_t>(i + 1); ++item) items.add_to(list, item);
    return list.value();
  }

  void add_to(NumberList& list, int64_t i) const {
    if (is_null(i)) {
      list.add_null();
    } else if (format_ == "f" || format_ == "g") {
      list.add(format_ == "f" ? element<float>(i) : element<double>(i), false);
    } else if (format_ == "l") {
      list.add(static_cast<double>(element<int64_t>(i)), true);
    } else if (format_ == "L") {
      list.add(static_cast<double>(element<uint64_t>(i)), true);
    } else if (format_ == "b") {
      list.add(bit(1, i) ? 1 : 0, true);
    } else {
      list.spoil(format_.starts_with('+') ? "holds nested values" : "holds a list of other things than numbers");
    }
  }

  const ArrowSchema& schema_;
  const ArrowArray& array_;
  std::string_view format_;
};

void read_arrow_stream(ArrowArrayStream& stream, const TypedRowVisitor& visit) {
  const auto check = [&](int status) {
    if (status == 0) return;
    const char* cause = stream.get_last_error(&stream);
    fail("{}", cause != nullptr ? cause : std::strerror(status));
  };
  ArrowOwner<ArrowSchema> schema;
  check(stream.get_schema(&stream, &schema));
  if (std::string_view(schema.format) != "+s") fail("its reader gave a stream that is not of record batches");
  std::vector<TypedField> fields;
  for (const ArrowSchema* column : std::span(schema.children, schema.n_children))
    fields.push_back({column->name != nullptr ? column->name : ""});
  for (int64_t number = 0;;) {
    ArrowOwner<ArrowArray> batch;
    check(stream.get_next(&stream, &batch));
    if (batch.release == nullptr) return;
    std::vector<ArrowColumn> columns;
    columns.reserve(fields.size());
    for (size_t i = 0; i < fields.size(); ++i) columns.emplace_back(*schema.children[i], *batch.children[i]);
    for (int64_t row = 0; row < batch.length; ++row) {
      for (size_t i = 0; i < fields.size(); ++i) fields[i].value = columns[i].at(batch.offset + row);
      visit({fields, "row", ++number});
    }
  }
}

}  // namespace

void set_parquet_reader(ParquetReader reader) { parquet_reader() = std::move(reader); }

bool is_parquet_file(const std::filesystem::path& path) {
  // The byte after the magic is checked too, because a CSV file's first column may be named PAR1.
  return read_file(path, 5) == "PAR1\x15";
}

void read_parquet_rows(const std::filesystem::path& path, const TypedRowVisitor& visit) {
  if (!parquet_reader()) {
    fail(
        "{} is Parquet, which only Fulltilt's Python package and its command read: pip install 'fulltilt[parquet]'. Or "
        "save the table as CSV or JSON Lines",
        path.string());
  }
  // Only the reader's errors get the file's name. Those that `visit` throws pass unchanged.
  bool is_visiting = false;
  const auto visit_row = [&](const TypedRow& row) {
    is_visiting = true;
    visit(row);
    is_visiting = false;
  };
  try {
    parquet_reader()(path, [&](ArrowArrayStream& stream) { read_arrow_stream(stream, visit_row); });
  } catch (const Error& error) {
    if (is_visiting) throw;
    fail("{}: {}", path.string(), error.what());
  }
}

}  // namespace fulltilt
