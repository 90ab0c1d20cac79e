#include "models/keras/model_reader.h"

#include <fmt/format.h>

#include <sstream>

#include "core/integers.h"
#include "models/keras/compile_configs.h"
#include "models/keras/model_parts.h"
#include "models/keras/operation_nodes.h"
#include "models/keras/wrapper_configs.h"
#include "nn/layers/kinds.h"

namespace fulltilt::keras {
namespace {

using Symbols = std::vector<Symbol>;

/// Keras's `keras_history`, which identifies a tensor as one result of one call of a model's member.
struct History {
  std::string name;
  int64_t call;
  size_t result;
};

bool is_triple(const Json& json) {
  return json.is_array() && json.size() == 3 && json[0].is_string() && json[1].is_number();
}

/// Finds the tensors in lists and dictionaries, in order. A model's own inputs and outputs are bare triples.
void find_histories(const Json& json, bool are_bare, std::vector<History>& found) {
  if (are_bare ? is_triple(json) : is_tensor(json)) {
    const Json& triple = are_bare ? json : json.at("config").at("keras_history");
    found.push_back({triple.at(0), triple.at(1), triple.at(2)});
  } else if (json.is_structured()) {
    for (const Json& part : json) find_histories(part, are_bare, found);
  }
}

std::vector<History> histories_in(const Json& json, bool are_bare = false) {
  std::vector<History> found;
  find_histories(json, are_bare, found);
  return found;
}

/// Whether `json` is one argument whose values the configuration holds.
bool is_constant(const Json& json) {
  if (json.is_array()) return !json.empty() && !json[0].is_object() && is_constant(json[0]);
  return json.is_object() ? json.contains("class_name") && !is_tensor(json) : !json.is_null();
}

/// The names of the arguments that a call may give by position.
std::vector<std::string> positional_names(const Part& part) {
  if (!part.layer) return {"inputs"};
  const LayerConfig& config = part.layer->config();
  if (std::holds_alternative<MultiHeadAttention>(config)) return {"query", "value", "key"};
  if (is_recurrent(config)) return {"sequences", "initial_state", "mask"};
  if (is_plain_attention(config)) return {"inputs", "mask"};
  return {"inputs"};
}

/// A node's arguments by name.
Json arguments_of(const Part& part, const Json& node) {
  if (node.is_array())
    fail("it is a zip file from Keras 2; save the model as .h5, or load it in Keras 3 and save it again");
  const std::vector<std::string> names = positional_names(part);
  Json arguments = node.at("kwargs").get<Json::object_t>();
  size_t position = 0;
  for (const Json& argument : node.at("args")) {
    arguments[position < names.size() ? names[position] : fmt::format("argument {}", position + 1)] = argument;
    ++position;
  }
  if (part.layer && is_plain_attention(part.layer->config()) && member(arguments, "mask").is_array()) {
    const Json masks = arguments["mask"];
    arguments["mask"] = masks.at(0);
    arguments["value_mask"] = masks.at(1);
  }
  return arguments;
}

constexpr std::array input_keys{"inputs", "x", "query", "value", "key", "sequences", "initial_state"};
constexpr std::array mask_keys{"mask", "query_mask", "value_mask", "key_mask", "attention_mask"};

void check_calls(const Part& model, std::set<const Part*>& seen, Problems& problems) {
  if (!seen.insert(&model).second) return;
  for (const auto& [entry, part] : model.members) {
    check_calls(*part, seen, problems);
    if (!part->layer && part->members.empty()) continue;
    for (const Json& node : member(*entry, "inbound_nodes")) {
      const Json arguments = arguments_of(*part, node);
      Options options(arguments, fmt::format("a call of layer '{}'", part->name), problems);
      for (const char* key : input_keys) options.take(key);
      for (const char* key : {"training", "use_causal_mask", "return_attention_scores"}) options.take(key);
      for (const char* key : mask_keys) options.take(key);
      options.refuse_the_rest();
    }
  }
}

/// What the call of a model passes on to the calls of its layers.
struct OuterCall {
  CallOptions options() const { return {.training = training, .time_axes = time_axes}; }

  std::optional<bool> training{};
  int64_t time_axes = 0;
};

class Wiring {
 public:
  /// Before Keras 3.16, a node has a `training` argument whether or not it was given one, and `fit` overrides it.
  explicit Wiring(bool honours_training) : honours_training_(honours_training) {}

  /// Calls the model on `inputs`, and returns its outputs. Its layers inherit `outer`.
  Symbols apply(const Part& model, const Symbols& inputs, const OuterCall& outer) {
    if (model.entry->at("class_name") == "Functional") return apply_functional(model, inputs, outer);
    const OuterCall own{outer.training, outer.time_axes + (model.wrapper_output ? 1 : 0)};
    Symbols last = inputs;
    for (const auto& [entry, part] : model.members) {
      if (part->input) continue;
      if (!part->layer && part->members.empty()) fail("its operation '{}' is in a Sequential model", part->name);
      last = part->layer ? call(*part->layer, last, own.options()) : apply(*part, last, own);
    }
    if (!model.wrapper_output) return last;
    if (inputs.size() != 1 || last.size() != 1)
      fail("its layer '{}' (TimeDistributed) must have one input and one output", model.name);
    return call(*model.wrapper_output, last, {.masks = {{mask_source_key, inputs[0]}}});
  }

  /// The calls of every layer, whether or not an output depends on them.
  const Symbols& calls() const { return calls_; }

 private:
  /// Gives a call's result by its number.
  using Results = std::function<Symbol(size_t)>;
  using Known = std::map<std::pair<std::string, int64_t>, Results>;

  static Results listed(Symbols symbols) {
    return [symbols = std::move(symbols)](size_t result) {
      if (result >= symbols.size()) fail("it uses result {} of a layer that has {}", result, symbols.size());
      return symbols[result];
    };
  }

  /// Makes each result once, when it is first used.
  static Results on_demand(Results make) {
    return [make = std::move(make), made = std::map<size_t, Symbol>()](size_t result) mutable {
      if (!made.contains(result)) made.emplace(result, make(result));
      return made.at(result);
    };
  }

  static Symbols symbols_at(const std::vector<History>& histories, const Known& known) {
    Symbols symbols;
    for (const History& history : histories) {
      const auto found = known.find({history.name, history.call});
      if (found == known.end()) fail("its layer '{}' is not connected to the model's inputs", history.name);
      symbols.push_back(found->second(history.result));
    }
    return symbols;
  }

  Symbols call(const Layer& layer, const Symbols& inputs, const CallOptions& options) {
    if (calls_.size() >= most_layers) fail("it has over {} layers", most_layers);
    Symbols results = layer.results(inputs, options);
    calls_.push_back(results[0]);
    return results;
  }

  Symbols apply_functional(const Part& model, const Symbols& inputs, const OuterCall& outer) {
    if (++models_applied_ > most_layers) fail("it has over {} layers", most_layers);
    const Json& config = model.entry->at("config");
    const std::vector<History> slots = histories_in(config.at("input_layers"), true);
    if (slots.size() != inputs.size())
      fail("its model '{}' has {} input(s), but is given {}", model.name, slots.size(), inputs.size());
    Known known;
    for (size_t i = 0; i < slots.size(); ++i) known[{slots[i].name, 0}] = listed({inputs[i]});

    struct Waiting {
      const Part* part;
      const Json* node;
      History result;
      std::vector<History> needs;
    };
    std::vector<Waiting> waiting;
    std::set<std::string> nested;
    for (const auto& [entry, part] : model.members) {
      History result{entry->at("config").value("name", entry->value("name", "")), 0, 0};
      if (entry->at("class_name") == "Functional") nested.insert(result.name);
      for (const Json& node : member(*entry, "inbound_nodes")) {
        waiting.push_back({part.get(), &node, result, histories_in(node)});
        ++result.call;
      }
    }
    const auto is_known = [&](const History& history) { return known.contains({history.name, history.call}); };
    for (size_t before = SIZE_MAX; waiting.size() < before;) {
      before = waiting.size();
      std::erase_if(waiting, [&](const Waiting& next) {
        if (!std::ranges::all_of(next.needs, is_known)) return false;
        known[{next.result.name, next.result.call}] = apply_node(*next.part, *next.node, known, outer);
        return true;
      });
    }
    std::vector<History> outputs = histories_in(config.at("output_layers"), true);
    // In `output_layers` alone, Keras counts the calls of a nested Functional model from 1.
    for (History& output : outputs) output.call -= nested.contains(output.name) && output.call > 0 ? 1 : 0;
    return symbols_at(outputs, known);
  }

  /// The tensors and the constants in lists and dictionaries. A constant is a layer that ignores its input, `anchor`.
  Symbols operands_in(const Json& json, const Part& part, const Known& known, const Symbol& anchor) {
    if (is_tensor(json)) return symbols_at(histories_in(json), known);
    if (is_constant(json)) {
      const Lambda value = read_operation({{"class_name", "convert_to_tensor"}, {"config", Json::object()}},
                                          {{"args", Json::array({json})}, {"kwargs", Json::object()}}, 0);
      return {Layer(value, {fmt::format("{}:{}", part.name, ++operation_counts_[&part])})(anchor)};
    }
    Symbols operands;
    for (const Json& item : json) operands = join(operands, operands_in(item, part, known, anchor));
    return operands;
  }

  Results apply_node(const Part& part, const Json& node, const Known& known, const OuterCall& outer) {
    if (!part.layer && part.members.empty()) {
      return on_demand([this, &part, &node, outer, inputs = symbols_at(histories_in(node), known)](size_t result) {
        const int number = operation_counts_[&part]++;
        return Layer(read_operation(*part.entry, node, result),
                     {number == 0 ? part.name : fmt::format("{}:{}", part.name, number)})(inputs, outer.options());
      });
    }
    const Json arguments = arguments_of(part, node);
    CallOptions options = outer.options();
    if (honours_training_ && member(arguments, "training").is_boolean())
      options.training = arguments["training"].get<bool>();
    const Symbols tensors = symbols_at(histories_in(node), known);
    if (tensors.empty()) fail("a call of its layer '{}' has no input", part.name);
    const auto operands = [&](const std::string& key) {
      return operands_in(member(arguments, key), part, known, tensors[0]);
    };
    Symbols inputs;
    for (const char* key : input_keys) inputs = join(inputs, operands(key));
    // A list or a dictionary of masks is only Keras's record of the inputs' own masks, which reach the layer anyway.
    for (const std::string key : mask_keys) {
      const Json& mask = member(arguments, key);
      if (is_tensor(mask) || is_constant(mask))
        options.masks.emplace(key == "query_mask" ? "mask" : key, operands(key)[0]);
    }
    if (!part.layer) {
      if (!options.masks.empty() && inputs.size() == 1) inputs = call(Identity{}, inputs, options);
      return listed(apply(part, inputs, {options.training, options.time_axes}));
    }
    options.use_causal_mask = member(arguments, "use_causal_mask") == true;
    Symbols results = call(*part.layer, inputs, options);
    options.attention_scores = member(arguments, "return_attention_scores") == true;
    if (options.attention_scores) results = join(results, call(*part.layer, inputs, options));
    return listed(results);
  }

  bool honours_training_;
  Symbols calls_;
  size_t models_applied_ = 0;
  std::map<const Part*, int> operation_counts_;
};

Symbols inputs_of(const Part& model) {
  std::map<std::string, Symbol> by_name;
  for (const auto& [entry, part] : model.members) {
    if (part->input) by_name.emplace(part->name, *part->input);
  }
  if (model.entry->at("class_name") == "Sequential") {
    if (by_name.size() != 1) fail("its model was saved before it was built, so it has no input shape and no weights");
    return {by_name.begin()->second};
  }
  Symbols inputs;
  for (const History& history : histories_in(model.entry->at("config").at("input_layers"), true)) {
    if (!by_name.contains(history.name)) fail("its input '{}' is not an input layer", history.name);
    inputs.push_back(by_name.at(history.name));
  }
  return inputs;
}

void find_output_names(const Json& json, const std::string& key, std::vector<std::string>& names) {
  if (is_triple(json)) {
    names.push_back(key.empty() ? json[0].get<std::string>() : key);
  } else if (json.is_structured()) {
    for (const auto& [own, part] : json.items()) find_output_names(part, json.is_object() ? own : "", names);
  }
}

/// An output is named by its key if the outputs are a dictionary, and otherwise by its layer.
std::vector<std::string> output_names(const Json& root) {
  const Json& config = root.at("config");
  if (root.at("class_name") == "Sequential") return {config.at("layers").back().at("config").value("name", "")};
  std::vector<std::string> names;
  find_output_names(config.at("output_layers"), "", names);
  return names;
}

bool is_at_least_3_16(const std::string& version) {
  int major = 0;
  int minor = 0;
  char point = 0;
  std::istringstream(version) >> major >> point >> minor;
  return std::pair(major, minor) >= std::pair(3, 16);
}

Model read_model(const Json& root, const std::string& keras_version, const KerasCode& code) {
  Problems problems;
  const std::shared_ptr<const Part> parts = read_parts(root, problems, code.layers);
  std::set<const Part*> seen;
  check_calls(*parts, seen, problems);
  const std::vector<std::string> names = output_names(root);
  const CompileConfig compiled = read_compile_config(member(root, "compile_config"), names, code);
  if (!problems.empty()) {
    for (const std::string& problem :
         {compiled.unsupported.optimizer, compiled.unsupported.loss, compiled.unsupported.metrics}) {
      if (!problem.empty()) problems.push_back(problem);
    }
    fail("it uses what Fulltilt does not support:\n  {}", fmt::join(problems, "\n  "));
  }

  Wiring wiring(is_at_least_3_16(keras_version));
  const Symbols inputs = inputs_of(*parts);
  const Symbols outputs = wiring.apply(*parts, inputs, {});
  Architecture architecture = connect(inputs, outputs, wiring.calls());
  if (names.size() == outputs.size()) architecture.output_names = names;
  std::vector<Layer> order;
  for (const LayerPlace& place : layer_places(*parts)) order.push_back(place.layer);
  for (const auto& named : architecture.layers) order.push_back(named.layer);
  reorder_layers(architecture, order);

  const auto contents =
      std::make_shared<ModelContents>(std::move(architecture), ModelOptions{root.at("config").value("name", "model")});
  contents->keras_version = keras_version;
  contents->settings = compiled.settings;
  contents->unsupported = compiled.unsupported;
  return Model(contents);
}

}  // namespace

Model read_model_config(const Json& root, const std::string& keras_version, const KerasCode& code) {
  Model model = reading_json([&] {
    return read_model(with_masking_recorded(with_plain_tuples(root), !is_at_least_3_16(keras_version)), keras_version,
                      code);
  });
  model.contents().keras_config = json_text(root);
  return model;
}

}  // namespace fulltilt::keras
