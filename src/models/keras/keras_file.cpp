#include "models/keras/keras_file.h"

#include "core/files.h"
#include "core/integers.h"
#include "core/offload.h"
#include "formats/hdf5.h"
#include "formats/zip.h"
#include "models/keras/compile_configs.h"
#include "models/keras/keras2_file.h"
#include "models/keras/model_parts.h"
#include "models/keras/model_reader.h"
#include "models/keras/model_writer.h"
#include "models/keras/optimizer_configs.h"
#include "nn/layers/kinds.h"
#include "nn/layers/recurrent.h"
#include "nn/loss_scaling.h"
#include "nn/optimizer_slots.h"

namespace fulltilt::keras {
namespace {

const std::string config_entry = "config.json";
const std::string metadata_entry = "metadata.json";
const std::string weights_entry = "model.weights.h5";
const std::string optimizer_group = "optimizer/vars";
/// Under mixed_float16, Keras wraps the optimizer in one that scales the loss.
const std::string inner_optimizer_group = "optimizer/inner_optimizer/vars";
constexpr uint64_t largest_config = uint64_t{64} << 20;

struct LayerGroup {
  std::string path;
  std::string layer;
  std::vector<WeightInfo> weights;
};

/// A layer that Keras keeps inside another, and that has a group of its own.
struct Sublayer {
  std::string group;
  /// What the names of its weights start with.
  std::string prefix;
};

std::vector<Sublayer> sublayers_of(const LayerConfig& layer) {
  if (std::holds_alternative<MultiHeadAttention>(layer)) {
    return {{"query_dense", "query/"},
            {"key_dense", "key/"},
            {"value_dense", "value/"},
            {"output_dense", "attention_output/"}};
  }
  if (std::holds_alternative<Bidirectional>(layer))
    return {{"forward_layer/cell", direction_prefixes[0]}, {"backward_layer/cell", direction_prefixes[1]}};
  if (is_recurrent(layer)) return {{.group = "cell", .prefix = ""}};
  return {};
}

std::vector<LayerGroup> layer_groups(const Json& root, const Model& model) {
  std::map<std::string, std::vector<WeightInfo>> by_layer;
  for (size_t i = 0; i < model.weights().size(); ++i)
    by_layer[model.contents().outline.weights[i].layer].push_back(model.weights()[i]);
  const Json plain = with_plain_tuples(root);
  Problems none;
  std::vector<LayerGroup> groups;
  for (const LayerPlace& place : layer_places(*read_parts(plain, none))) {
    const std::string& name = place.layer.options().name;
    if (!place.is_first) continue;
    const std::vector<Sublayer> sublayers = sublayers_of(place.layer.config());
    groups.push_back({place.group + "vars", name, sublayers.empty() ? by_layer[name] : std::vector<WeightInfo>{}});
    for (const Sublayer& sublayer : sublayers) {
      groups.push_back({place.group + sublayer.group + "/vars", name, by_layer[name]});
      const std::string prefix = name + "/" + sublayer.prefix;
      std::erase_if(groups.back().weights, [&](const WeightInfo& weight) { return !weight.name.starts_with(prefix); });
    }
  }
  return groups;
}

using Variables = std::vector<Slot>;

Variables counters_of(const Optimizer& optimizer) {
  Variables variables{{iterations_name, {DType::int32, {}}}};
  if (has_rate_variable(optimizer)) variables.push_back({learning_rate_name, {}});
  return variables;
}

Variables variables_of(const Optimizer& optimizer, const ModelContents& model) {
  return join(counters_of(optimizer), slots_of(optimizer, model.weights));
}

/// A LossScaleOptimizer's own variables, which come before those of its inner optimizer. It never uses the first two.
Variables loss_scale_variables() {
  return {{"", {DType::int32, {}}},
          {"", TensorType{}},
          {loss_scale_counter_name, {DType::int32, {}}},
          {loss_scale_name, TensorType{}}};
}

bool has_known_optimizer(const ModelContents& model) {
  return model.settings.optimizer && model.unsupported.optimizer.empty();
}

void read_loss_scale(const Hdf5Reader& file, Optimizer& optimizer, std::map<std::string, Array>& state) {
  // A wrapper that `compile` has added is not in the configuration.
  if (!optimizer.loss_scaling) optimizer.loss_scaling.emplace();
  const Variables variables = loss_scale_variables();
  // A wrapper that was never built has no scale yet.
  if (file.count(optimizer_group) != variables.size() + file.count(inner_optimizer_group)) return;
  for (size_t i = 0; i < variables.size(); ++i) {
    if (const Slot& variable = variables[i]; !variable.name.empty())
      state[variable.name] = file.read(fmt::format("{}/{}", optimizer_group, i), variable.type);
  }
}

std::map<std::string, Array> read_optimizer_state(const Hdf5Reader& file, Optimizer& optimizer,
                                                  const ModelContents& model) {
  std::map<std::string, Array> state;
  const bool is_wrapped = file.contains(inner_optimizer_group);
  if (is_wrapped) read_loss_scale(file, optimizer, state);
  const std::string& group = is_wrapped ? inner_optimizer_group : optimizer_group;
  const size_t count = file.count(group);
  const Variables variables = variables_of(optimizer, model);
  // If layers were frozen after training, the slots no longer match the weights. Keras starts afresh then too.
  if (count != variables.size() && count != counters_of(optimizer).size()) return state;
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = variables[i].name;
    if (name.empty()) continue;
    const Array value = file.read(fmt::format("{}/{}", group, i), variables[i].type);
    if (name == learning_rate_name) {
      optimizer.learning_rate = value.at(0);
    } else {
      state[name] = offloaded(value);
    }
  }
  return state;
}

void read_weights(const Hdf5Reader& file, const std::vector<LayerGroup>& groups, ModelContents& model) {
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
  if (has_known_optimizer(model))
    model.set_optimizer_state(read_optimizer_state(file, *model.settings.optimizer, model));
}

Model read_archive(const ZipReader& zip, bool with_weights) {
  const std::string text = zip.read(config_entry, largest_config);
  const Json root = in_context(config_entry, [&] { return parse_json(text); });
  Json version = "3.0.0";
  if (contains(zip.names(), metadata_entry)) {
    const std::string metadata = zip.read(metadata_entry, largest_config);
    version = member(in_context(metadata_entry, [&] { return parse_json(metadata); }), "keras_version");
  }
  Model model = read_model_config(root, version.is_string() ? version.get<std::string>() : "3.0.0");
  if (!with_weights) return model;
  const std::vector<LayerGroup> groups = reading_json([&] { return layer_groups(root, model); });
  if (is_offloading()) {
    in_context(weights_entry, [&] { read_weights(Hdf5Reader(*zip.open(weights_entry)), groups, model.contents()); });
  } else {
    const std::string weights = zip.read(weights_entry);
    in_context(weights_entry, [&] { read_weights(Hdf5Reader(weights), groups, model.contents()); });
  }
  return model;
}

Json without(Json object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) object.erase(key);
  return object;
}

Json compiled_config(const Model& model, const CompileSettings& settings, const UnsupportedSettings& unsupported) {
  const ModelContents& contents = model.contents();
  Json root = contents.keras_config.empty() ? write_model_config(model) : parse_json(contents.keras_config);
  if (!settings.optimizer || !unsupported.optimizer.empty()) return root;
  // A loss or metrics that could not be read are written back unchanged.
  Json known = write_compile_config(settings, contents.architecture.outputs.size());
  if (!unsupported.loss.empty()) known = without(known, {"loss", "loss_weights"});
  if (!unsupported.metrics.empty()) known = without(known, {"metrics", "weighted_metrics"});
  if (!root["compile_config"].is_object()) root["compile_config"] = Json::object();
  root["compile_config"].update(known);
  return root;
}

std::map<std::string, Array> optimizer_arrays(const Optimizer& optimizer, ModelContents& model) {
  std::map<std::string, Array> state = model.optimizer_state();
  state[learning_rate_name] = Array::scalar(static_cast<float>(optimizer.learning_rate));
  std::map<std::string, Array> arrays;
  const auto add_group = [&](const std::string& group, const Variables& variables) {
    int number = 0;
    for (const Slot& variable : variables) arrays[fmt::format("{}/{}", group, number++)] = variable.value_in(state);
  };
  Variables variables = variables_of(optimizer, model);
  if (optimizer.loss_scaling) {
    state.merge(loss_scale_state(optimizer.loss_scaling->initial_scale));
    add_group(inner_optimizer_group, variables);
    variables = join(loss_scale_variables(), variables);
  }
  add_group(optimizer_group, variables);
  return arrays;
}

void write_archive(const Model& model, const std::filesystem::path& path) {
  ModelContents& contents = model.contents();
  const CompileSettings& settings = model.settings();
  const Json root = compiled_config(model, settings, contents.unsupported);
  const std::vector<LayerGroup> groups = layer_groups(root, model);
  std::map<std::string, Array> arrays;
  std::vector<std::string> paths{"vars"};
  for (const LayerGroup& group : groups) {
    paths.push_back(group.path);
    for (size_t i = 0; i < group.weights.size(); ++i)
      arrays[fmt::format("{}/{}", group.path, i)] = model.weight(group.weights[i].name);
  }
  if (has_known_optimizer(contents)) arrays.merge(optimizer_arrays(settings.optimizer.value(), contents));
  const Json metadata{{"keras_version", contents.keras_version}, {"saved_by", "Fulltilt " FULLTILT_VERSION}};
  write_zip(path, {{metadata_entry, json_text(metadata)},
                   {config_entry, json_text(root)},
                   {weights_entry, [&](const std::filesystem::path& file) { write_hdf5(file, arrays, paths); }}});
}

}  // namespace

Model read_keras_file(const std::filesystem::path& path, bool with_weights) {
  const std::string start = read_file(path, hdf5_magic.size());
  return in_context(path.string(), [&] {
    if (start == hdf5_magic) return read_keras2_file(path);
    if (!start.starts_with(zip_magic))
      fail("it is {}, not a model saved by Keras", start.empty() ? "empty" : "another kind of file");
    return read_archive(ZipReader(path), with_weights);
  });
}

void write_without_weights(const std::filesystem::path& path, const Model& model, const CompileSettings& settings) {
  const Json json{{"keras_version", model.contents().keras_version}, {"config", compiled_config(model, settings, {})}};
  write_file(path, json_text(json) + "\n");
}

Model read_without_weights(const std::filesystem::path& path) {
  const std::string text = read_file(path);
  return in_context(path.string(), [&] {
    const Json json = parse_json(text);
    return reading_json([&] { return read_model_config(json.at("config"), json.at("keras_version")); });
  });
}

}  // namespace fulltilt::keras

void fulltilt::Model::save(const std::filesystem::path& path) const {
  if (path.extension() != ".keras") fail("cannot save the model as {}: the name must end in .keras", path.string());
  if (contents().hub) fail("a Hugging Face model is saved as a folder, by save_pretrained");
  keras::require_savable(*this);
  keras::write_archive(*this, path);
}
