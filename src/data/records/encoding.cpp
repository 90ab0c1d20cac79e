#include "data/records/encoding.h"

#include "core/names.h"
#include "data/pixel_range.h"
#include "data/records/feature_json.h"

namespace fulltilt {
namespace {

const NameTable<TargetKind> task_names{{"classes", TargetKind::classes},
                                       {"multi-label", TargetKind::multi_label},
                                       {"soft", TargetKind::soft},
                                       {"numeric", TargetKind::numeric}};
const NameTable<DType> type_names{{"uint8", DType::uint8}, {"int32", DType::int32}, {"float32", DType::float32}};

const NameTable<ResizeMode> resize_mode_names{
    {"crop", ResizeMode::crop}, {"pad", ResizeMode::pad}, {"stretch", ResizeMode::stretch}};
const NameTable<DateOrder> date_order_names{
    {"dmy", DateOrder::day_first}, {"mdy", DateOrder::month_first}, {"ymd", DateOrder::year_first}};

Framing framing_in(const Json& json) {
  Framing framing{json.at("kept_share"), json.at("is_bicubic"), resize_mode_named(json.value("mode", "crop"))};
  framing.fill = json.value("fill", framing.fill);
  if (framing.kept_share < 0.1 || framing.kept_share > 1) fail("its framing keeps no share of an image");
  return framing;
}

Json json_of(const Framing& framing) {
  Json json{{"kept_share", framing.kept_share}, {"is_bicubic", framing.is_bicubic}};
  if (framing.mode != ResizeMode::crop) json["mode"] = to_string(framing.mode);
  if (framing.mode == ResizeMode::pad) json["fill"] = framing.fill;
  return json;
}

InputEncoding input_in(const Json& json) {
  InputEncoding input{{named(type_names, json.at("dtype").get<std::string>(), "type"), json.at("shape")},
                      json.at("is_image")};
  int64_t width = 0;
  for (const Json& feature : json.at("features")) {
    input.features.push_back(feature_in(feature));
    if (input.features.back().embedded.has_value() != input.features[0].embedded.has_value())
      fail("only some of its columns are embedded");
    width += input.features.back().width();
  }
  const auto& [dtype, shape] = input.example;
  const bool is_image = dtype == DType::uint8 && shape.size() == 3 && (shape[2] == 1 || shape[2] == 3) && width == 0;
  if (element_count(shape) < std::max<int64_t>(width, 1) || (input.is_image && !is_image) ||
      (!input.features.empty() && dtype != DType::float32))
    fail("its input cannot be {}", to_string(input.example));
  if (json.contains("text")) {
    input.text = {json["text"].at("column"), nullptr, json["text"].at("tokenizer_checksum")};
    input.text->pair_column = json["text"].value("pair_column", "");
    input.text->is_language = json["text"].value("is_language", false);
    if (dtype != DType::int32 || shape.size() != 1 || shape[0] < 2)
      fail("its text cannot be {}", to_string(input.example));
  }
  if (json.contains("framing")) input.framing = framing_in(json["framing"]);
  if (json.contains("pixel_range")) input.pixel_range = pixel_range_named(json["pixel_range"].get<std::string>()).name;
  return input;
}

Json json_of(const InputEncoding& input) {
  Json features = Json::array();
  for (const FeatureEncoding& feature : input.features) features.push_back(json_of(feature));
  Json json{{"dtype", name_in(type_names, input.example.dtype)},
            {"shape", input.example.shape},
            {"is_image", input.is_image},
            {"features", features}};
  if (input.text) json["text"] = {{"column", input.text->column}, {"tokenizer_checksum", input.text->checksum}};
  if (input.text && !input.text->pair_column.empty()) json["text"]["pair_column"] = input.text->pair_column;
  if (input.text && input.text->is_language) json["text"]["is_language"] = true;
  if (input.framing) json["framing"] = json_of(*input.framing);
  if (!input.pixel_range.empty()) json["pixel_range"] = input.pixel_range;
  return json;
}

TargetEncoding target_in(const Json& json) {
  TargetEncoding target{task_named(json.at("task").get<std::string>()), json.at("columns"),
                        vocabulary_in(json, "names"), json.at("one_hot")};
  for (const Json& scaling : json.at("scalings")) target.scalings.push_back(scaling_in(scaling));
  target.units = json.value("units", target.units);
  if (!target.scalings.empty() && std::ssize(target.scalings) != target.names.size())
    fail("it does not scale each target once");
  return target;
}

}  // namespace

std::vector<std::string> Preprocessing::output_names() const {
  return encoding_ ? encoding_->target.names.names() : std::vector<std::string>();
}

Preprocessing Preprocessing::without_targets() const {
  if (!encoding_) return {};
  Encoding encoding = *encoding_;
  encoding.target = {};
  return Preprocessing(std::make_shared<Encoding>(std::move(encoding)));
}

TargetEncoding language_target() { return {.task = TargetKind::numeric, .names = Vocabulary({"tokens"})}; }

std::string to_string(TargetKind task) { return std::string(name_in(task_names, task)); }

TargetKind task_named(std::string_view name) { return named(task_names, name, "task"); }

std::string to_string(DateOrder order) { return std::string(name_in(date_order_names, order)); }

DateOrder date_order_named(std::string_view name) { return named(date_order_names, name, "order of dates"); }

std::string to_string(ResizeMode mode) { return std::string(name_in(resize_mode_names, mode)); }

ResizeMode resize_mode_named(std::string_view name) { return named(resize_mode_names, name, "way to resize"); }

std::string encoding_text(const Encoding& encoding) {
  const TargetEncoding& target = encoding.target;
  Json json{{"input", json_of(encoding.input)},
            {"target",
             {{"task", to_string(target.task)},
              {"columns", target.columns},
              {"names", target.names.names()},
              {"one_hot", target.one_hot},
              {"scalings", Json::array()}}},
            {"id", encoding.id},
            {"has_decimal_commas", encoding.has_decimal_commas}};
  for (const Scaling& scaling : target.scalings) json["target"]["scalings"].push_back(json_of(scaling));
  json["target"].update(json_of(target.names, "names"));
  if (!target.units.empty()) json["target"]["units"] = target.units;
  if (encoding.date_order) json["date_order"] = to_string(*encoding.date_order);
  if (encoding.missing) json["missing"] = *encoding.missing;
  if (!encoding.weight.empty()) json["weight"] = encoding.weight;
  return json_text(json);
}

Encoding parse_encoding(std::string_view text) {
  const Json json = parse_json(text);
  return reading_json([&] {
    Encoding encoding{input_in(json.at("input")), target_in(json.at("target")), json.at("id"),
                      json.at("has_decimal_commas")};
    if (json.contains("date_order")) encoding.date_order = date_order_named(json["date_order"].get<std::string>());
    if (json.contains("missing")) encoding.missing = json["missing"].get<std::vector<std::string>>();
    encoding.weight = json.value("weight", "");
    return encoding;
  });
}

}  // namespace fulltilt
