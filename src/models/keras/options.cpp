#include "models/keras/options.h"

namespace fulltilt::keras {

const Json& member(const Json& object, const std::string& key) {
  static const Json null;
  return object.contains(key) ? object[key] : null;
}

Json with_plain_tuples(Json json) {
  if (member(json, "class_name") == "__tuple__") {
    return with_plain_tuples(json.contains("items") ? json["items"] : json.at("config").at("value"));
  }
  if (json.is_structured()) {
    for (Json& part : json) part = with_plain_tuples(std::move(part));
  }
  return json;
}

bool is_from_keras(const Json& entry, std::string_view family) {
  const Json& module = member(entry, "module");
  if (!module.is_string()) return false;
  const auto& name = module.get_ref<const std::string&>();
  return name.starts_with(fmt::format("keras.{}", family)) || name.starts_with(fmt::format("keras.src.{}", family));
}

const Json& Options::take(const std::string& key) {
  taken_.insert(key);
  return member(config_, key);
}

void Options::expect(const std::string& key, const Json& value) {
  if (const Json& given = take(key); !given.is_null() && given != value) refuse(key);
}

void Options::refuse(const std::string& key) {
  constexpr size_t longest = 60;
  const Json& value = take(key);
  const Json& kind = member(value, "class_name");
  const Json& named_by = kind == "function"      ? member(value, "config")
                         : kind == "DTypePolicy" ? member(member(value, "config"), "name")
                                                 : kind;
  const std::string text = json_text(named_by.is_string() ? named_by : value);
  problems_.push_back(
      fmt::format("{} has {}={}", owner_, key, text.size() > longest ? text.substr(0, longest) + "..." : text));
}

void Options::refuse_the_rest() {
  for (const auto& [key, value] : config_.get_ref<const Json::object_t&>()) {
    if (!taken_.contains(key) && !value.is_null() && value != false) refuse(key);
  }
}

Json keras_object(std::string_view module, std::string_view class_name, Json config) {
  return {{"module", module}, {"class_name", class_name}, {"config", std::move(config)}, {"registered_name", nullptr}};
}

}  // namespace fulltilt::keras
