#include "models/keras/model_writer.h"

#include <algorithm>
#include <numeric>

#include "models/keras/layer_configs.h"
#include "models/model_contents.h"
#include "nn/layers/kinds.h"

namespace fulltilt::keras {
namespace {

/// One call of a layer. `tensors` are its inputs, followed by the masks of `options`.
Json write_node(const LayerConfig& layer, const std::vector<Json>& tensors, const CallOptions& options) {
  auto mask = tensors.end() - std::ssize(options.masks);
  Json arguments = Json::array_t(tensors.begin(), mask);
  Json named = Json::object();
  for (const auto& entry : options.masks) named[entry.first] = *mask++;
  if (std::holds_alternative<MultiHeadAttention>(layer) && named.contains("mask")) {
    named["query_mask"] = named["mask"];
    named.erase("mask");
  }
  if (is_plain_attention(layer) && !named.empty())
    named = {{"mask", Json::array({member(named, "mask"), member(named, "value_mask")})}};
  if (is_recurrent(layer) && arguments.size() > 1) {
    named["initial_state"] = Json::array_t(arguments.begin() + 1, arguments.end());
    arguments.erase(arguments.begin() + 1, arguments.end());
  }
  if (options.training) named["training"] = *options.training;
  if (options.use_causal_mask) named["use_causal_mask"] = true;
  if (options.attention_scores) named["return_attention_scores"] = true;
  return {{"args", is_merge(layer) || is_plain_attention(layer) ? Json::array({arguments}) : arguments},
          {"kwargs", named}};
}

void write_wiring(const ModelContents& model, Json& config) {
  const Architecture& architecture = model.architecture;
  Json& entries = config["layers"];
  for (Json& entry : entries) {
    entry["name"] = entry["config"]["name"];
    entry["inbound_nodes"] = Json::array();
  }
  std::vector<Json> histories;
  histories.reserve(model.outline.shapes.size());
  for (const auto& input : architecture.inputs) histories.push_back({input.name, 0, 0});
  const auto one_or_list = [](const std::vector<size_t>& values, const auto& write) {
    Json list = Json::array();
    for (const size_t value : values) list.push_back(write(value));
    return list.size() == 1 ? list[0] : list;
  };
  const auto history = [&](size_t value) { return histories[value]; };
  const auto tensor = [&](size_t value) -> Json {
    const DType dtype = value < architecture.inputs.size() ? architecture.inputs[value].example.dtype : DType::float32;
    return {{"class_name", "__keras_tensor__"},
            {"config",
             {{"shape", write_shape(model.outline.shapes[value])},
              {"dtype", to_string(dtype)},
              {"keras_history", histories[value]}}}};
  };
  std::vector<size_t> inputs(architecture.inputs.size());
  std::iota(inputs.begin(), inputs.end(), 0);
  for (const Architecture::Call& call : architecture.calls) {
    const auto& [name, layer] = architecture.layers[call.layer];
    Json& nodes = entries[inputs.size() + call.layer]["inbound_nodes"];
    if (call.result == 0) {
      std::vector<Json> tensors(call.inputs.size());
      std::ranges::transform(call.inputs, tensors.begin(), tensor);
      nodes.push_back(write_node(layer.config(), tensors, call.options));
    }
    histories.push_back({name, nodes.size() - 1, call.options.attention_scores ? 1 : call.result});
  }
  config["input_layers"] = one_or_list(inputs, history);
  config["output_layers"] = one_or_list(architecture.outputs, history);
}

}  // namespace

void require_savable(const Model& model) {
  require_layers(model, "save it");
  if (!model.contents().keras_config.empty()) return;
  for (const auto& [name, layer] : model.contents().architecture.layers) {
    if (std::holds_alternative<Lambda>(layer.config()) || std::holds_alternative<Imported>(layer.config())) {
      fail("the model cannot be saved: its layer '{}' is {}, and a file holds no code", name,
           std::holds_alternative<Lambda>(layer.config()) ? "a Lambda" : "imported");
    }
  }
}

Json write_model_config(const Model& model) {
  const ModelContents& contents = model.contents();
  Json config{{"name", model.name()}, {"trainable", true}};
  for (const auto& input : contents.architecture.inputs)
    config["layers"].push_back(write_input(input.example, input.name));
  for (const auto& [name, layer] : contents.architecture.layers) config["layers"].push_back(write_layer(layer, name));
  if (contents.is_sequential) {
    Json root = keras_object("keras", "Sequential", config);
    root["build_config"] = {{"input_shape", write_shape(contents.outline.shapes[0])}};
    return root;
  }
  write_wiring(contents, config);
  Json root = keras_object("keras.src.models.functional", "Functional", config);
  root["registered_name"] = "Functional";
  return root;
}

}  // namespace fulltilt::keras
