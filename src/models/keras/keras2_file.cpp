#include "models/keras/keras2_file.h"

#include <algorithm>

#include "core/files.h"
#include "core/integers.h"
#include "core/offload.h"
#include "formats/hdf5.h"
#include "models/keras/keras2_configs.h"
#include "models/keras/model_parts.h"
#include "models/keras/model_reader.h"
#include "models/keras/wrapper_configs.h"
#include "models/model_contents.h"
#include "nn/optimizer_slots.h"

namespace fulltilt::keras {
namespace {

Json attribute_of(const Hdf5Reader& file, const std::string& name) {
  const std::vector<std::string> texts = file.texts("/", name);
  return texts.empty()
             ? Json()
             : in_context(name, [&] { return reading_json([&] { return with_plain_tuples(parse_json(texts[0])); }); });
}

/// The paths of a group's weights. A list that is too long for one attribute is split over numbered attributes.
std::vector<std::string> paths_in(const Hdf5Reader& file, const std::string& group) {
  std::vector<std::string> names = file.texts(group, "weight_names");
  for (size_t part = 0, before = SIZE_MAX; names.size() != std::exchange(before, names.size()); ++part) {
    names = join(names, file.texts(group, fmt::format("weight_names{}", part)));
  }
  for (std::string& name : names) name.insert(0, group + "/");
  return names;
}

/// Each of the model's own layers has a group, in which a nested model's trainable weights come before the others.
void read_weights(const Hdf5Reader& file, const Json& saved, const Json& root, const Outline& outline,
                  ModelContents& model) {
  Problems none;
  const std::shared_ptr<const Part> parts = read_parts(root, none);
  std::map<std::string, std::vector<WeightRequest>> by_layer;
  for (const WeightRequest& weight : outline.weights) by_layer[weight.layer].push_back(weight);
  std::map<size_t, std::vector<WeightRequest>> by_member;
  std::set<std::pair<size_t, std::string>> seen;
  for (const LayerPlace& place : layer_places(*parts)) {
    const std::string& name = place.layer.options().name;
    if (seen.emplace(place.member, name).second)
      by_member[place.member] = join(by_member[place.member], by_layer[name]);
  }
  const Json& layers = saved.at("config").is_array() ? saved["config"] : saved["config"].at("layers");
  // Upgrading may have added an input layer to a Sequential model.
  const size_t added = parts->members.size() - layers.size();
  for (auto& [number, weights] : by_member) {
    std::ranges::stable_partition(weights, &WeightRequest::trainable);
    const std::string name = layers.at(number - added).at("config").at("name");
    const std::vector<std::string> paths = paths_in(file, "model_weights/" + name);
    if (paths.size() != weights.size())
      fail("layer '{}' has {} weights, but the file holds {} for it", name, weights.size(), paths.size());
    for (size_t i = 0; i < paths.size(); ++i)
      model.set_value(weights[i].name, file.read(paths[i], {DType::float32, weights[i].shape}));
  }
}

/// The optimizers from before Keras 2.11, which alone have a "decay", keep each kind of slot together.
std::vector<Slot> stored_slots(const Optimizer& optimizer, const Json& config, const ModelContents& model) {
  if (!config.contains("decay")) return slots_of(optimizer, model.weights);
  std::vector<Slot> variables;
  for (const std::vector<std::string>& slots : slot_groups(optimizer)) {
    for (const std::string& slot : slots) {
      for (const WeightInfo& weight : model.weights) {
        if (weight.trainable) variables.push_back({slot_name(slot, weight.name), {DType::float32, weight.shape}});
      }
    }
  }
  return variables;
}

void read_optimizer_state(const Hdf5Reader& file, const Json& config, ModelContents& model) {
  std::vector<std::string> paths = paths_in(file, "optimizer_weights");
  std::erase_if(paths, [](const std::string& path) { return path.ends_with("/learning_rate"); });
  if (paths.empty()) return;
  const std::vector<Slot> variables =
      join({{iterations_name, {DType::int32, {}}}}, stored_slots(model.settings.optimizer.value(), config, model));
  // Only a fault of the file may leave the optimizer fresh, and not a disk that is too full to offload to.
  const auto read = [&](size_t i) -> std::optional<Array> {
    try {
      if (paths.size() < variables.size() && paths.size() > 1) fail("it has too few variables for these weights");
      return file.read(paths[i], variables[i].type);
    } catch (const Error& error) {
      warn("the optimizer starts afresh, as its saved state does not suit the model: {}", error.what());
      return std::nullopt;
    }
  };
  std::map<std::string, Array> state;
  for (size_t i = 0; i < std::min(paths.size(), variables.size()); ++i) {
    const std::optional<Array> value = read(i);
    if (!value) return;
    state[variables[i].name] = offloaded(*value);
  }
  state.erase("");
  model.set_optimizer_state(state);
}

Model read_model(const Hdf5Reader& file) {
  const Json saved = attribute_of(file, "model_config");
  if (saved.is_null()) fail("it is an HDF5 file with no model in it; save the whole model, and not its weights alone");
  const Json training = attribute_of(file, "training_config");
  const std::vector<std::string> versions = file.texts("/", "keras_version");
  // Keras 2, like 3.16, records a node's `training` argument only if it was given one.
  const bool is_of_keras_3 = !versions.empty() && versions[0].starts_with("3.");
  const std::string version = is_of_keras_3 ? versions[0] : "3.16.0";
  return reading_json([&] {
    Json as_marked = upgrade_model_config(saved);
    if (!is_of_keras_3) as_marked = with_masking_recorded(as_marked, true);
    if (!is_of_keras_3 && is_model(as_marked)) require_same_meaning(as_marked);
    Json root = with_nested_layers_frozen(as_marked);
    const bool is_as_marked = root == as_marked;
    if (!training.is_null()) root["compile_config"] = upgrade_training_config(training);
    Model model = read_model_config(root, version);
    // The file orders weights by each layer's own `trainable` flag, before nested layers are frozen.
    const Model marked = is_as_marked ? model : read_model_config(as_marked, version);
    ModelContents& contents = model.contents();
    read_weights(file, saved, root, marked.contents().outline, contents);
    if (contents.settings.optimizer && contents.unsupported.optimizer.empty()) {
      read_optimizer_state(file, training.at("optimizer_config").at("config"), contents);
    }
    return model;
  });
}

}  // namespace

Model read_keras2_file(const std::filesystem::path& path) {
  const std::string bytes = is_offloading() ? "" : read_file(path);
  const auto read = [&] { return read_model(is_offloading() ? Hdf5Reader(*open_bytes(path)) : Hdf5Reader(bytes)); };
  require_readable_hdf5(open_bytes(path)->size_bound(), read);
  return read();
}

}  // namespace fulltilt::keras
