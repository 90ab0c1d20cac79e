#include "data/records/encoding.h"

#include "core/names.h"
#include "data/array_names.h"
#include "formats/json.h"

namespace fulltilt {
namespace {

const NameTable<TargetKind> task_names{{"classes", TargetKind::classes},
                                       {"multi-label", TargetKind::multi_label},
                                       {"soft", TargetKind::soft},
                                       {"numeric", TargetKind::numeric}};
const NameTable<DType> type_names{{"uint8", DType::uint8}, {"int32", DType::int32}, {"float32", DType::float32}};

Json json_of(const Scaling& scaling) { return {{"mean", scaling.mean}, {"deviation", scaling.deviation}}; }

Scaling scaling_in(const Json& json) {
  const Scaling scaling{json.at("mean"), json.at("deviation")};
  if (scaling.deviation <= 0) fail("a deviation is not above 0");
  return scaling;
}

InputEncoding input_in(const Json& json) {
  InputEncoding input{{named(type_names, json.at("dtype").get<std::string>(), "type"), json.at("shape")},
                      json.at("is_image")};
  int64_t width = 0;
  for (const Json& feature : json.at("features")) {
    const bool is_category = feature.contains("categories");
    input.features.push_back({feature.at("column"), is_category, is_category ? Scaling{} : scaling_in(feature),
                              is_category ? Vocabulary(feature.at("categories")) : Vocabulary(),
                              feature.at("flags_missing")});
    width += input.features.back().width();
  }
  const auto& [dtype, shape] = input.example;
  const bool is_image = dtype == DType::uint8 && shape.size() == 3 && (shape[2] == 1 || shape[2] == 3) && width == 0;
  if (element_count(shape) < std::max<int64_t>(width, 1) || (input.is_image && !is_image) ||
      (!input.features.empty() && dtype != DType::float32))
    fail("its input cannot be {}", to_string(input.example));
  if (json.contains("text")) {
    input.text = {json["text"].at("column"), nullptr, json["text"].at("tokenizer_checksum")};
    if (dtype != DType::int32 || shape.size() != 1 || shape[0] < 2)
      fail("its text cannot be {}", to_string(input.example));
  }
  if (json.contains("framing")) {
    input.framing = {json["framing"].at("kept_share"), json["framing"].at("is_bicubic")};
    if (input.framing->kept_share < 0.1 || input.framing->kept_share > 1)
      fail("its framing keeps no share of an image");
  }
  return input;
}

Json json_of(const InputEncoding& input) {
  Json features = Json::array();
  for (const FeatureEncoding& feature : input.features) {
    features.push_back(feature.is_category ? Json{{"categories", feature.categories.names()}}
                                           : json_of(feature.scaling));
    features.back().update({{"column", feature.column}, {"flags_missing", feature.flags_missing}});
  }
  Json json{{"dtype", name_in(type_names, input.example.dtype)},
            {"shape", input.example.shape},
            {"is_image", input.is_image},
            {"features", features}};
  if (input.text) json["text"] = {{"column", input.text->column}, {"tokenizer_checksum", input.text->checksum}};
  if (input.framing)
    json["framing"] = {{"kept_share", input.framing->kept_share}, {"is_bicubic", input.framing->is_bicubic}};
  return json;
}

TargetEncoding target_in(const Json& json) {
  TargetEncoding target{task_named(json.at("task").get<std::string>()), json.at("columns"),
                        Vocabulary(json.at("names")), json.at("one_hot")};
  for (const Json& scaling : json.at("scalings")) target.scalings.push_back(scaling_in(scaling));
  if (!target.scalings.empty() && std::ssize(target.scalings) != target.names.size())
    fail("it does not scale each target once");
  return target;
}

}  // namespace

Vocabulary::Vocabulary(std::vector<std::string> names) : names_(std::move(names)) {
  for (size_t i = 0; i < names_.size(); ++i) positions_.try_emplace(key_of(names_[i]), i);
}

std::string Vocabulary::key_of(std::string_view name) {
  const size_t mark = name.find_first_not_of("-0123456789");
  const bool is_whole = mark > 0 && mark != std::string_view::npos && (name[mark] == '.' || name[mark] == ',') &&
                        name.size() <= mark + 3 && name.find_first_not_of('0', mark + 1) == std::string_view::npos;
  if (is_whole) return std::string(name.substr(0, mark));
  if (std::string lower = lower_case(name.substr(0, 6)); lower == "true" || lower == "false") return lower;
  return std::string(name);
}

std::optional<int32_t> Vocabulary::find(std::string_view name) const {
  const auto found = positions_.find(key_of(name));
  return found == positions_.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Preprocessing::output_names() const {
  return encoding_ ? encoding_->target.names.names() : std::vector<std::string>();
}

Preprocessing Preprocessing::without_targets() const {
  if (!encoding_) return {};
  return Preprocessing(
      std::make_shared<Encoding>(Encoding{encoding_->input, {}, encoding_->id, encoding_->has_decimal_commas}));
}

std::string to_string(TargetKind task) { return std::string(name_in(task_names, task)); }

TargetKind task_named(std::string_view name) { return named(task_names, name, "task"); }

std::string encoding_text(const Encoding& encoding) {
  const auto& [input, target, id, has_decimal_commas] = encoding;
  Json scalings = Json::array();
  for (const Scaling& scaling : target.scalings) scalings.push_back(json_of(scaling));
  return json_text({{"input", json_of(input)},
                    {"target",
                     {{"task", to_string(target.task)},
                      {"columns", target.columns},
                      {"names", target.names.names()},
                      {"one_hot", target.one_hot},
                      {"scalings", scalings}}},
                    {"id", id},
                    {"has_decimal_commas", has_decimal_commas}});
}

Encoding parse_encoding(std::string_view text) {
  const Json json = parse_json(text);
  return reading_json([&] {
    return Encoding{input_in(json.at("input")), target_in(json.at("target")), json.at("id"),
                    json.at("has_decimal_commas")};
  });
}

}  // namespace fulltilt
