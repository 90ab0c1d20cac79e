// Rows whose values come with a type, as those of JSON and Parquet do and those of CSV do not.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace fulltilt {

struct TypedValue {
  /// An `integer`, a `real` and a `boolean` are spelt as pandas would spell them in CSV, so no digit is lost. `floats`
  /// and `integers` are lists of float32 and of int32. `other` is an unusable value, and its bytes say why.
  enum class Kind : uint8_t { null, boolean, integer, real, string, binary, floats, integers, other };

  Kind kind = Kind::null;
  std::string bytes{};
};

TypedValue boolean_value(bool truth);

/// Collects the items of a list.
class NumberList {
 public:
  void add(double number, bool is_integer);
  /// Makes the list unusable. `why` must outlive it.
  void spoil(std::string_view why);
  void add_null() { spoil("has a list with a missing value in it"); }

  /// An empty list is null.
  TypedValue value() const;

 private:
  std::vector<double> numbers_;
  bool are_integers_ = true;
  std::string_view flaw_;
};

struct TypedField {
  std::string name;
  TypedValue value{};
};

struct TypedRow {
  std::span<const TypedField> fields;
  /// What `number` counts, from 1: "line", "record" or "row". It is the same throughout a file.
  std::string_view unit;
  int64_t number;
};

using TypedRowVisitor = std::function<void(const TypedRow&)>;

}  // namespace fulltilt
