#include "models/keras/keras_file.h"

#include "core/files.h"
#include "formats/hdf5.h"
#include "formats/zip.h"
#include "models/keras/compile_configs.h"
#include "models/keras/model_configs.h"
#include "models/keras/options.h"
#include "nn/optimizer_rules.h"

namespace fulltilt::keras {
namespace {

const std::string config_entry = "config.json";
const std::string weights_entry = "model.weights.h5";
const std::string optimizer_group = "optimizer/vars";
constexpr uint64_t largest_config = uint64_t{64} << 20;

struct LayerGroup {
  std::string path;
  std::string layer;
  std::vector<WeightInfo> weights;
};

/// A layer's group is named for its class, and numbered in the order of the configuration.
std::vector<LayerGroup> layer_groups(const Json& root, const Model& model) {
  std::map<std::string, std::vector<WeightInfo>> by_layer;
  for (const WeightInfo& weight : model.weights())
    by_layer[weight.name.substr(0, weight.name.rfind('/'))].push_back(weight);
  std::vector<LayerGroup> groups;
  std::set<std::string> seen;
  std::map<std::string, int> counts;
  for (const Json& entry : root.at("config").at("layers")) {
    const std::string name = entry.at("config").at("name");
    const std::string key = snake_case(entry.at("class_name").get<std::string>());
    if (!seen.insert(name).second || (key == "input_layer" && root.at("class_name") == "Sequential")) continue;
    const int number = counts[key]++;
    groups.push_back(
        {fmt::format("layers/{}{}/vars", key, number == 0 ? "" : fmt::format("_{}", number)), name, by_layer[name]});
  }
  return groups;
}

using Variables = std::vector<std::pair<std::string, TensorType>>;

Variables counters_of(const Optimizer& optimizer) {
  Variables variables{{iterations_name, {DType::int32, {}}}};
  if (has_rate_variable(optimizer)) variables.emplace_back(learning_rate_name, TensorType{});
  return variables;
}

/// In the order of the file.
Variables variables_of(const Optimizer& optimizer, const std::vector<LayerGroup>& groups) {
  Variables variables = counters_of(optimizer);
  for (const std::vector<std::string>& slots : slot_groups(optimizer)) {
    for (const LayerGroup& group : groups) {
      for (const WeightInfo& weight : group.weights) {
        if (!weight.trainable) continue;
        for (const std::string& slot : slots) {
          variables.emplace_back(slot_name(slot, weight.name), TensorType{DType::float32, weight.shape});
        }
      }
    }
  }
  return variables;
}

void read_optimizer_state(const Hdf5Reader& file, const std::vector<LayerGroup>& groups, Optimizer& optimizer,
                          ModelContents& model) {
  const size_t count = file.count(optimizer_group);
  const Variables variables = variables_of(optimizer, groups);
  // If layers were frozen after training, the slots no longer match the weights. Keras starts afresh then too.
  if (count != variables.size() && count != counters_of(optimizer).size()) return;
  for (size_t i = 0; i < count; ++i) {
    const auto& [name, type] = variables[i];
    const Array value = file.read(fmt::format("{}/{}", optimizer_group, i), type);
    if (name == learning_rate_name) {
      optimizer.learning_rate = value.at(0);
    } else {
      model.optimizer_state[name] = value;
    }
  }
}

void read_weights(const std::string& bytes, const std::vector<LayerGroup>& groups, ModelContents& model) {
  const Hdf5Reader file(bytes);
  for (const LayerGroup& group : groups) {
    in_context(fmt::format("layer '{}'", group.layer), [&] {
      if (const size_t count = file.count(group.path); count != group.weights.size()) {
        fail("it has {} weights, but the file holds {} for it", group.weights.size(), count);
      }
      for (size_t i = 0; i < group.weights.size(); ++i) {
        const WeightInfo& weight = group.weights[i];
        model.set_value(weight.name, file.read(fmt::format("{}/{}", group.path, i), {DType::float32, weight.shape}));
      }
    });
  }
  if (model.settings.optimizer && model.unsupported.optimizer.empty())
    read_optimizer_state(file, groups, *model.settings.optimizer, model);
}

Model read_archive(const ZipReader& zip) {
  const std::string text = zip.read(config_entry, largest_config);
  const Json root = in_context(config_entry, [&] { return parse_json(text); });
  Model model = read_model_config(root);
  model.contents().keras_config = text;
  read_compile_config(member(root, "compile_config"), model.contents());
  const std::string weights = zip.read(weights_entry);
  const std::vector<LayerGroup> groups = reading_json([&] { return layer_groups(root, model); });
  in_context(weights_entry, [&] { read_weights(weights, groups, model.contents()); });
  return model;
}

Json without(Json object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) object.erase(key);
  return object;
}

std::string keras_bytes(const Model& model) {
  const ModelContents& contents = model.contents();
  const CompileSettings& settings = model.settings();
  Json root = contents.keras_config.empty() ? write_model_config(model) : parse_json(contents.keras_config);
  const std::vector<LayerGroup> groups = layer_groups(root, model);
  std::map<std::string, Array> arrays;
  std::vector<std::string> paths{"vars"};
  for (const LayerGroup& group : groups) {
    paths.push_back(group.path);
    for (size_t i = 0; i < group.weights.size(); ++i)
      arrays[fmt::format("{}/{}", group.path, i)] = model.weight(group.weights[i].name);
  }
  if (settings.optimizer && contents.unsupported.optimizer.empty()) {
    // What could not be read goes back as it came.
    Json known = write_compile_config(settings, *settings.optimizer);
    if (!contents.unsupported.loss.empty()) known = without(known, {"loss", "loss_weights"});
    if (!contents.unsupported.metrics.empty()) known = without(known, {"metrics", "weighted_metrics"});
    if (!root["compile_config"].is_object()) root["compile_config"] = Json::object();
    root["compile_config"].update(known);
    std::map<std::string, Array> state = contents.optimizer_state;
    state[learning_rate_name] = Array::scalar(static_cast<float>(settings.optimizer->learning_rate));
    int number = 0;
    for (const auto& [name, type] : variables_of(*settings.optimizer, groups)) {
      arrays[fmt::format("{}/{}", optimizer_group, number++)] = state.try_emplace(name, type).first->second;
    }
  }
  const Json metadata{{"keras_version", "3.0.0"}, {"saved_by", "Fulltilt " FULLTILT_VERSION}};
  return zip_bytes({{"metadata.json", json_text(metadata)},
                    {config_entry, json_text(root)},
                    {weights_entry, hdf5_bytes(arrays, paths)}});
}

}  // namespace

Model read_keras_file(const std::filesystem::path& path) {
  const std::string start = read_file(path, hdf5_magic.size());
  return in_context(path.string(), [&] {
    if (start == hdf5_magic) {
      fail(
          "it is a plain HDF5 file, as Keras 2 saved them. Rename it to end in .h5, load it in Keras 3, and save it as "
          ".keras");
    }
    if (!start.starts_with(zip_magic))
      fail("it is {}, not a model saved by Keras", start.empty() ? "empty" : "another kind of file");
    return read_archive(ZipReader(path));
  });
}

}  // namespace fulltilt::keras

void fulltilt::Model::save(const std::filesystem::path& path) const {
  if (path.extension() != ".keras") fail("cannot save the model as {}: the name must end in .keras", path.string());
  write_file(path, keras::keras_bytes(*this));
}
