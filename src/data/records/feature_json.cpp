#include "data/records/feature_json.h"

#include "core/names.h"

namespace fulltilt {
namespace {

const NameTable<Matching> matching_names{
    {"exact", Matching::exact}, {"cased", Matching::cased}, {"caseless", Matching::caseless}};
const NameTable<Cycle> cycle_names{
    {"day", Cycle::day}, {"week", Cycle::week}, {"month", Cycle::month}, {"year", Cycle::year}};

Json json_of(const EmbeddedFeature& parts) {
  Json json = Json::object();
  if (parts.has_curve) json["knots"] = parts.knots;
  if (parts.levels) json["levels"] = *parts.levels;
  if (parts.has_calendar) json["calendar"] = true;
  for (const Cycle cycle : parts.cycles) json["cycles"].push_back(name_in(cycle_names, cycle));
  return json;
}

EmbeddedFeature embedded_in(const Json& json) {
  EmbeddedFeature parts{json.contains("knots"), json.value("knots", std::vector<double>())};
  if (json.contains("levels")) parts.levels = json["levels"].get<std::vector<double>>();
  for (const std::vector<double>& values : {parts.knots, parts.levels.value_or(std::vector<double>())}) {
    if (std::ranges::adjacent_find(values, std::greater_equal()) != values.end())
      fail("a column's knots or levels do not rise");
  }
  for (const std::string& name : json.value("cycles", std::vector<std::string>()))
    parts.cycles.push_back(named(cycle_names, name, "cycle"));
  parts.has_calendar = json.value("calendar", false);
  return parts;
}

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
  if (feature.embedded) json["embedded"] = json_of(*feature.embedded);
  return json;
}

FeatureEncoding feature_in(const Json& json) {
  const bool is_category = json.contains("categories");
  FeatureEncoding feature{json.at("column"), is_category, is_category ? Scaling{} : scaling_in(json),
                          is_category ? vocabulary_in(json, "categories") : Vocabulary(), json.at("flags_missing")};
  if (json.contains("unit")) feature.unit = json["unit"].get<std::string>();
  if (json.contains("embedded")) feature.embedded = embedded_in(json["embedded"]);
  return feature;
}

}  // namespace fulltilt
