#include "data/records/feature_json.h"

#include "core/names.h"

namespace fulltilt {
namespace {

const NameTable<Matching> matching_names{
    {"exact", Matching::exact}, {"cased", Matching::cased}, {"caseless", Matching::caseless}};

}  // namespace

Json json_of(const Vocabulary& vocabulary, const char* key) {
  Json json{{key, vocabulary.names()}};
  if (vocabulary.matching() != Matching::exact) json["matching"] = name_in(matching_names, vocabulary.matching());
  return json;
}

Vocabulary vocabulary_in(const Json& json, const char* key) {
  return Vocabulary(json.at(key), named(matching_names, json.value("matching", "exact"), "matching"));
}

Json json_of(const Scaling& scaling) { return {{"mean", scaling.mean}, {"deviation", scaling.deviation}}; }

Scaling scaling_in(const Json& json) {
  const Scaling scaling{json.at("mean"), json.at("deviation")};
  if (scaling.deviation <= 0) fail("a deviation is not above 0");
  return scaling;
}

Json json_of(const FeatureEncoding& feature) {
  Json json = feature.is_category ? json_of(feature.categories, "categories") : json_of(feature.scaling);
  json.update({{"column", feature.column}, {"flags_missing", feature.flags_missing}});
  if (feature.unit) json["unit"] = *feature.unit;
  return json;
}

FeatureEncoding feature_in(const Json& json) {
  const bool is_category = json.contains("categories");
  FeatureEncoding feature{json.at("column"), is_category, is_category ? Scaling{} : scaling_in(json),
                          is_category ? vocabulary_in(json, "categories") : Vocabulary(), json.at("flags_missing")};
  if (json.contains("unit")) feature.unit = json["unit"].get<std::string>();
  return feature;
}

}  // namespace fulltilt
