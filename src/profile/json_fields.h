// Writing a struct as JSON and reading it back, given a `fields` in this namespace that lists its keys once for both.
// It is found by argument-dependent lookup, which sees into an unnamed namespace only if that is inline.
#pragma once

#include <cmath>

#include "formats/json.h"
#include "fulltilt/device.h"
#include "fulltilt/plan.h"

namespace fulltilt::json_fields {

void fields(auto& field, Advice& advice) {
  field("code", advice.code);
  field("message", advice.message);
  field("gain", advice.gain);
}

template <class Value>
concept Plain = std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>;

/// A number that is not finite is written as null, as is an absent value.
struct Writer {
  Json& object;

  void operator()(const char* key, auto& value) { write(object[key], value); }

  template <class Value>
  static void write(Json& json, Value& value) {
    if constexpr (Plain<Value>) {
      json = value;
    } else {
      Writer writer{json};
      fields(writer, value);
    }
  }

  static void write(Json& json, Precision& precision) { json = to_string(precision); }

  template <class Value>
  static void write(Json& json, std::optional<Value>& value) {
    if (value) write(json, *value);
  }

  template <class Value>
  static void write(Json& json, std::vector<Value>& values) {
    json = Json::array();
    for (Value& value : values) write(json.emplace_back(), value);
  }
};

struct Reader {
  const Json& object;

  void operator()(const char* key, auto& value) { read(object.at(key), value); }

  template <class Value>
  void operator()(const char* key, std::optional<Value>& value) {
    if (object.contains(key) && !object.at(key).is_null()) read(object.at(key), value.emplace());
  }

  template <class Value>
  static void read(const Json& json, Value& value) {
    if constexpr (Plain<Value>) {
      json.get_to(value);
    } else {
      Reader reader{json};
      fields(reader, value);
    }
  }

  static void read(const Json& json, double& value) { value = json.is_null() ? NAN : json.get<double>(); }
  static void read(const Json& json, Precision& precision) { precision = precision_named(json.get<std::string>()); }

  static void read(const Json& json, uint64_t& bytes) {
    if (json.get<double>() < 0) fail("its JSON has {} where a number of bytes belongs", json.get<double>());
    json.get_to(bytes);
  }

  template <class Value>
  static void read(const Json& json, std::vector<Value>& values) {
    for (const Json& item : json.get_ref<const Json::array_t&>()) read(item, values.emplace_back());
  }
};

template <class Value>
std::string file_text(Value value, int version, int indent) {
  Json json;
  json["format_version"] = version;
  Writer::write(json, value);
  return json_text(json, indent) + "\n";
}

/// Unknown keys are ignored.
template <class Value>
Value parse_file(std::string_view text, int version) {
  const Json json = parse_json(text);
  return reading_json([&] {
    if (json.at("format_version").get<int64_t>() != version)
      fail("it was written by a newer Fulltilt; upgrade to open it");
    Value value;
    Reader::read(json, value);
    return value;
  });
}

}  // namespace fulltilt::json_fields
