#include "models/keras/model_parts.h"

#include <map>

#include "models/keras/layer_configs.h"
#include "models/keras/operation_nodes.h"
#include "models/keras/wrapper_configs.h"
#include "nn/layers/kinds.h"

namespace fulltilt::keras {
namespace {

using PartPtr = std::shared_ptr<const Part>;

const std::string sharing_key = "shared_object_id";

class PartReader {
 public:
  PartReader(Problems& problems, const std::vector<Imported>& imported) : problems_(problems), imported_(imported) {}

  PartPtr read(const Json& entry, const std::string& name) {
    if (PartPtr known = shared(entry, name)) return known;
    if (parts_.size() > most_layers) fail("it has over {} layers", most_layers);
    Part part{&entry, name};
    if (entry.at("class_name") == "InputLayer") {
      part.input = read_input(entry, problems_);
    } else if (entry.at("class_name") == "__imported__") {
      part.layer = read_imported_layer(entry, name, imported_, problems_);
    } else if (is_model(entry)) {
      read_members(part);
    } else if (is_time_distributed(entry)) {
      const Json& inner = entry.at("config").at("layer");
      part.members = {{&inner, read(inner, is_time_distributed(inner) ? name + "/layer" : name)}};
      part.wrapper_output = read_wrapper_output(entry, name, problems_);
    } else if (is_operation(entry)) {
      check_operation(entry, name, problems_);
    } else {
      part.layer = read_layer(entry, name, problems_);
    }
    parts_.push_back(std::make_shared<const Part>(std::move(part)));
    if (entry.contains(sharing_key)) by_id_.emplace(entry[sharing_key], parts_.back());
    return parts_.back();
  }

 private:
  void read_members(Part& model) {
    std::map<std::string, PartPtr> by_name;
    for (const Json& entry : model.entry->at("config").at("layers")) {
      const std::string name = entry.at("config").value("name", entry.value("name", ""));
      if (name.empty()) fail("one of its layers has no name");
      PartPtr& part = by_name[name];
      if (!part) part = read(entry, model.name.empty() ? name : model.name + "/" + name);
      model.members.push_back({&entry, part});
    }
    if (model.members.empty()) fail("it has a model with no layers");
  }

  /// Finds the earlier part that `entry` shares, if any. Keras leaves `shared_object_id` off the first use of a shared
  /// layer if that use is in a nested model, so names are compared too.
  PartPtr shared(const Json& entry, const std::string& name) {
    if (!entry.contains(sharing_key)) return nullptr;
    if (by_id_.contains(entry[sharing_key])) return by_id_.at(entry[sharing_key]);
    PartPtr found;
    for (const PartPtr& part : parts_) {
      const Json& other = *part->entry;
      if (other.contains(sharing_key) || other["class_name"] != entry.at("class_name") ||
          identity(other) != identity(entry))
        continue;
      if (found) fail("its layer '{}' is shared, and several have its name", name);
      found = part;
    }
    return found;
  }

  static Json identity(const Json& entry) { return member(entry.at("config"), "name"); }

  Problems& problems_;
  const std::vector<Imported>& imported_;
  std::vector<PartPtr> parts_;
  std::map<Json, PartPtr> by_id_;
};

/// A layer's group is named for its class, and numbered within its model.
void add_places(const Part& model, const std::string& group, std::optional<size_t> outermost,
                std::set<const Part*>& seen, std::vector<LayerPlace>& places) {
  std::map<std::string, int> counts;
  std::set<const Part*> own;
  for (size_t i = 0; i < model.members.size(); ++i) {
    const Part& part = *model.members[i].part;
    if ((!part.layer && part.members.empty()) || !own.insert(&part).second) continue;
    if (places.size() > most_layers) fail("it has over {} layers", most_layers);
    const std::string key = snake_case(part.entry->at("class_name").get<std::string>());
    const int number = counts[key]++;
    const std::string path =
        model.wrapper_output ? group + "layer/"
                             : fmt::format("{}layers/{}{}/", group, key, number == 0 ? "" : fmt::format("_{}", number));
    if (part.layer) places.push_back({*part.layer, path, outermost.value_or(i), seen.insert(&part).second});
    add_places(part, path, outermost.value_or(i), seen, places);
  }
}

}  // namespace

bool is_model(const Json& entry) {
  return entry.at("class_name") == "Sequential" || entry.at("class_name") == "Functional";
}

PartPtr read_parts(const Json& root, Problems& problems, const std::vector<Imported>& imported) {
  if (!is_model(root)) {
    fail("its model is a {}, whose layers are wired by Python code; rebuild it as Sequential or Functional",
         json_text(root.at("class_name")));
  }
  return PartReader(problems, imported).read(root, "");
}

std::vector<LayerPlace> layer_places(const Part& model) {
  std::set<const Part*> seen;
  std::vector<LayerPlace> places;
  add_places(model, "", std::nullopt, seen, places);
  return places;
}

}  // namespace fulltilt::keras
