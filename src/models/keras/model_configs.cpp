#include "models/keras/model_configs.h"

#include <fmt/format.h>

#include <numeric>

#include "models/keras/layer_configs.h"
#include "models/model_contents.h"

namespace fulltilt::keras {
namespace {

constexpr size_t most_calls = 10'000;

/// A layer's name, and the number of one of its calls.
using History = std::pair<std::string, int64_t>;

/// Finds them in order, whether `json` is a tensor, a bare triple, or lists and dictionaries of either.
void find_histories(const Json& json, std::vector<History>& found) {
  if (member(json, "class_name") == "__keras_tensor__") {
    find_histories(json.at("config").at("keras_history"), found);
  } else if (json.is_array() && json.size() == 3 && json[0].is_string()) {
    found.emplace_back(json[0], json[1]);
  } else if (json.is_structured()) {
    for (const Json& part : json) find_histories(part, found);
  }
}

class ModelReader {
 public:
  explicit ModelReader(const Json& root) : root_(root), config_(root.at("config")) {}

  Model read() {
    const std::string kind = root_.at("class_name");
    if (kind != "Sequential" && kind != "Functional") {
      fail("its model is a '{}', whose layers are wired by Python code; rebuild it as Sequential or Functional", kind);
    }
    for (const Json& entry : config_.at("layers")) read_entry(entry);
    if (!problems_.empty()) fail("it uses what Fulltilt does not support:\n  {}", fmt::join(problems_, "\n  "));
    const ModelOptions options{config_.value("name", "model")};
    if (kind == "Sequential") return read_sequential(options);
    for (size_t before = SIZE_MAX; calls_.size() < before;) {
      before = calls_.size();
      std::erase_if(calls_, [&](const Call& call) { return connect_if_ready(call); });
    }
    return {symbols_at(config_.at("input_layers")), symbols_at(config_.at("output_layers")), options};
  }

 private:
  struct Call {
    History result;
    std::vector<History> inputs;
  };

  void read_entry(const Json& entry) {
    const std::string name = entry.at("config").value("name", "");
    if (entry.at("class_name") == "InputLayer") {
      symbols_.emplace(History(name, 0), read_input(entry, problems_));
      return;
    }
    const std::optional<Layer> layer = read_layer(entry, problems_);
    if (!layer) return;
    sequence_.push_back(layers_.emplace(name, *layer).first->second);
    int64_t number = 0;
    for (const Json& node : member(entry, "inbound_nodes")) {
      if (node.is_array()) fail("it was saved by Keras 2; load it in Keras 3 and save it again");
      Options arguments(node.at("kwargs"), fmt::format("a call of layer '{}'", name), problems_);
      Call& call = calls_.emplace_back(Call{{name, number++}, {}});
      find_histories(node.at("args"), call.inputs);
      find_histories(arguments.take("inputs"), call.inputs);
      // Keras's own `fit` overrides this one.
      arguments.take("training");
      if (const Json& mask = arguments.take("mask"); mask.is_object()) arguments.refuse("mask");
      arguments.refuse_the_rest();
    }
    if (std::max(calls_.size(), sequence_.size()) > most_calls) fail("it has over {} layers", most_calls);
  }

  Model read_sequential(const ModelOptions& options) const {
    if (symbols_.size() != 1) fail("its model was saved before it was built, so it has no input shape and no weights");
    const Symbol& first = symbols_.begin()->second;
    Symbol last = first;
    for (const Layer& layer : sequence_) last = layer(last);
    return {{first}, {last}, options};
  }

  bool connect_if_ready(const Call& call) {
    std::vector<Symbol> inputs;
    for (const History& history : call.inputs) {
      if (!symbols_.contains(history)) return false;
      inputs.push_back(symbols_.at(history));
    }
    symbols_.emplace(call.result, layers_.at(call.result.first)(inputs));
    return true;
  }

  std::vector<Symbol> symbols_at(const Json& json) const {
    std::vector<History> histories;
    find_histories(json, histories);
    std::vector<Symbol> symbols;
    for (const History& history : histories) {
      if (!symbols_.contains(history)) fail("its layer '{}' is not connected to the model's inputs", history.first);
      symbols.push_back(symbols_.at(history));
    }
    return symbols;
  }

  const Json& root_;
  const Json& config_;
  Problems problems_;
  std::map<std::string, Layer> layers_;
  std::vector<Layer> sequence_;
  std::vector<Call> calls_;
  std::map<History, Symbol> symbols_;
};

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
    Json argument = one_or_list(call.inputs, tensor);
    const bool merges =
        std::holds_alternative<Add>(layer.config()) || std::holds_alternative<Concatenate>(layer.config());
    if (merges && !argument.is_array()) argument = Json::array({argument});
    histories.push_back({name, nodes.size(), 0});
    nodes.push_back({{"args", Json::array({argument})}, {"kwargs", Json::object()}});
  }
  config["input_layers"] = one_or_list(inputs, history);
  config["output_layers"] = one_or_list(architecture.outputs, history);
}

}  // namespace

Model read_model_config(const Json& root) {
  return reading_json([&] { return ModelReader(root).read(); });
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
