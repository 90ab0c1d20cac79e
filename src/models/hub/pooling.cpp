#include "models/hub/pooling.h"

#include <fmt/format.h>

#include <cmath>

#include "core/files.h"
#include "models/hub/hub_model.h"
#include "models/model_contents.h"

namespace fulltilt::hub {
namespace {

namespace fs = std::filesystem;

/// Its value is the block's number, so that it does not outlive the block in a model that someone has cut short.
constexpr const char* mean_block_key = "mean_pooling_layer";

const char* depth_key(const Json& config) {
  return config.at("model_type") == "distilbert" ? "n_layers" : "num_hidden_layers";
}

/// Older versions of sentence-transformers have a flag for each mode, and newer ones name it.
std::vector<std::string> modes_in(const Json& settings) {
  constexpr std::string_view flag = "pooling_mode_";
  const Json named = settings.value("pooling_mode", Json::array());
  std::vector<std::string> modes = (named.is_array() ? named : Json::array({named}));
  for (const auto& [key, value] : settings.items()) {
    if (key.starts_with(flag) && value == true) modes.push_back(key.substr(flag.size()));
  }
  return modes;
}

void read_module(const fs::path& folder, const Json& module, Pooling& pooling) {
  const std::string type = module.at("type");
  if (type.ends_with(".Normalize")) {
    pooling.normalizes = true;
  } else if (type.ends_with(".Pooling")) {
    const std::string own = module.at("path");
    if (own.find('/') != std::string::npos || own == "..") fail("it names '{}', which is not in its folder", own);
    const std::vector<std::string> modes = modes_in(parse_json(read_file(folder / own / "config.json")));
    const std::string mode = fmt::format("{}", fmt::join(modes, " and "));
    pooling.takes_first_token = mode == "cls_token" || mode == "cls";
    if (!pooling.takes_first_token && mode != "mean_tokens" && mode != "mean")
      fail("it pools by '{}', and only the mean and the first token are supported", mode);
  } else if (!type.ends_with(".Transformer")) {
    fail("its step {} is not supported", type);
  }
}

Array filled(const Shape& shape, float value) { return {shape, std::vector<float>(element_count(shape), value)}; }

/// A multiple of the identity matrix, in a shape that may split either of its axes.
Array identity(const Shape& shape, float scale) {
  Array matrix(TensorType{DType::float32, shape});
  const int64_t width = std::llround(std::sqrt(matrix.size()));
  for (int64_t i = 0; i < width; ++i) matrix.mutable_values<float>()[(i * width) + i] = scale;
  return matrix;
}

}  // namespace

Pooling read_pooling(const fs::path& folder) {
  const fs::path modules = folder / "modules.json";
  const fs::path settings = folder / "sentence_bert_config.json";
  Pooling pooling;
  if (!path_exists(modules)) return pooling;
  try {
    reading_json([&] {
      for (const Json& module : parse_json(read_file(modules))) read_module(folder, module, pooling);
      if (!path_exists(settings)) return;
      const Json length = parse_json(read_file(settings)).value("max_seq_length", Json());
      if (length.is_number_integer() && length >= 2) pooling.longest_text = length.get<int64_t>();
    });
  } catch (const Error& error) {
    pooling.obstacle = fmt::format("{}: {}", modules.string(), error.what());
  }
  return pooling;
}

Model with_mean_block(const Model& encoder) {
  const HubOrigin& origin = *encoder.contents().hub;
  Json config = origin.config;
  // Besides the blocks, the layout lists the embeddings and the pooler.
  config[depth_key(config)] = origin.layout.blocks.size() - 1;
  config[mean_block_key] = origin.layout.blocks.size() - 2;
  Model model = make_model(config, origin.layout.preprocessor.tokenizer, 0, encoder.contents().options);
  for (const Link& link : origin.layout.links) {
    if (link.part == Link::Part::backbone && encoder.contents().has_value(link.ours))
      model.set_weight(link.ours, encoder.weight(link.ours));
  }
  const std::string prefix = last_block_prefix(model);
  for (const WeightInfo& weight : model.weights()) {
    const std::string& name = weight.name;
    if (!name.starts_with(prefix)) continue;
    const bool carries_values = name.ends_with("/value/kernel") || name.ends_with("/attention_output/kernel");
    model.set_weight(name, carries_values ? identity(weight.shape, std::sqrt(mean_block_gain))
                                          : filled(weight.shape, name.ends_with("/gamma") ? 1 : 0));
  }
  return model;
}

bool has_mean_block(const Model& model) {
  if (!takes_text(model) || model.contents().hub->layout.library) return false;
  const Json& config = model.contents().hub->config;
  const Json number = config.value(mean_block_key, Json());
  return number.is_number_integer() && config.value(depth_key(config), Json()) == number.get<int64_t>() + 1;
}

std::string last_block_prefix(const Model& encoder) {
  const std::vector<std::vector<std::string>>& blocks = encoder.contents().hub->layout.blocks;
  const std::string& attention = blocks[blocks.size() - 2][0];
  return attention.substr(0, attention.rfind('.') + 1);
}

void make_transparent(Model& model, const std::string& layer) {
  // Four standard deviations of the input then reach as far as tanh is steep, or from the bias down to ReLU's kink.
  constexpr float scale = 0.25;
  const auto& layers = model.contents().architecture.layers;
  const auto& dense =
      std::get<Dense>(std::ranges::find(layers, layer, &Architecture::NamedLayer::name)->layer.config());
  model.set_weight(layer + "/kernel", identity({dense.units, dense.units}, scale));
  model.set_weight(layer + "/bias", filled({dense.units}, dense.activation == Activation::relu ? 1 : 0));
}

}  // namespace fulltilt::hub
