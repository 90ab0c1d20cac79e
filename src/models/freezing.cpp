#include "models/freezing.h"

#include "fulltilt/pretrained.h"
#include "models/hub/hub_model.h"
#include "models/keras/model_changes.h"
#include "models/model_contents.h"
#include "nn/layers/kinds.h"

namespace fulltilt {
namespace {

using Blocks = std::vector<std::vector<std::string>>;

/// Groups the layers that have weights into blocks. A block starts at a layer that is no normalisation, if all the data
/// has passed through a single value since the previous such layer. So a residual block is one block, and in a plain
/// stack each layer is a block.
Blocks blocks_by_wiring(const ModelContents& model) {
  const Architecture& architecture = model.architecture;
  const size_t inputs = architecture.inputs.size();
  std::vector<size_t> last_uses(inputs + architecture.calls.size());
  for (size_t i = 0; i < architecture.calls.size(); ++i) {
    for (const size_t value : architecture.calls[i].inputs) last_uses[value] = inputs + i;
  }
  for (const size_t value : architecture.outputs) last_uses[value] = SIZE_MAX;
  std::set<std::string> weighted;
  for (const WeightRequest& weight : model.outline.weights) weighted.insert(weight.layer);

  Blocks blocks(1);
  bool has_begun = false;
  bool has_narrowed = false;
  size_t earlier_needed_until =
      *std::max_element(last_uses.begin(), last_uses.begin() + std::ssize(architecture.inputs));
  for (size_t value = inputs; value < last_uses.size(); ++value) {
    const auto& [name, layer] = architecture.layers[architecture.calls[value - inputs].layer];
    const bool has_weights = weighted.erase(name) > 0;
    if (has_weights && !class_name(layer.config()).ends_with("Normalization") &&
        !std::holds_alternative<PReLU>(layer.config())) {
      if (has_begun && has_narrowed) blocks.emplace_back();
      has_begun = true;
      has_narrowed = false;
    }
    if (has_weights) blocks.back().push_back(name);
    has_narrowed = has_narrowed || earlier_needed_until <= value;
    earlier_needed_until = std::max(earlier_needed_until, last_uses[value]);
  }
  return blocks;
}

/// A model with the same weights and settings, whose layers differ only in how they are trained.
Model rewired(const Model& model, Architecture architecture) {
  ModelContents& old = model.contents();
  const auto contents = std::make_shared<ModelContents>(std::move(architecture), old.options);
  contents->is_sequential = old.is_sequential;
  contents->keras_config = old.keras_config;
  contents->keras_version = old.keras_version;
  contents->hub = old.hub;
  contents->settings = model.settings();
  contents->unsupported = old.unsupported;
  for (const WeightInfo& weight : old.weights) {
    if (old.has_value(weight.name)) contents->set_value(weight.name, old.value(weight.name));
  }
  return Model(contents);
}

Model with_frozen(const Model& model, const std::set<std::string>& layers) {
  Architecture architecture = model.contents().architecture;
  for (auto& [name, layer] : architecture.layers) {
    LayerOptions options = layer.options();
    options.trainable = !layers.contains(name);
    LayerConfig config = layer.config();
    if (auto* imported = std::get_if<Imported>(&config)) {
      for (ImportedWeight& weight : imported->weights)
        weight.is_frozen = layers.contains(weight.layer.empty() ? name : weight.layer);
    }
    layer = Layer(std::move(config), options);
  }
  const Model frozen = rewired(model, std::move(architecture));
  if (std::string& config = frozen.contents().keras_config; !config.empty())
    config = keras::with_layers_frozen(config, layers);
  return frozen;
}

}  // namespace

Blocks blocks_of(const Model& model) {
  const ModelContents& contents = model.contents();
  return contents.hub ? contents.hub->layout.blocks : blocks_by_wiring(contents);
}

Model with_inference_mode(const Model& model, const std::function<bool(const std::string&, const Layer&)>& is_chosen) {
  Architecture architecture = model.contents().architecture;
  for (Architecture::Call& call : architecture.calls) {
    const auto& [name, layer] = architecture.layers[call.layer];
    if (is_chosen(name, layer)) call.options.training = false;
  }
  return rewired(model, std::move(architecture));
}

Model with_statistics_kept(const Model& model) {
  Architecture architecture = model.contents().architecture;
  for (auto& [name, layer] : architecture.layers) {
    if (!std::holds_alternative<Imported>(layer.config())) continue;
    Imported imported = std::get<Imported>(layer.config());
    imported.keeps_statistics = true;
    layer = Layer(std::move(imported), layer.options());
  }
  return with_inference_mode(rewired(model, std::move(architecture)),
                             [](const std::string& /*name*/, const Layer& layer) {
                               return std::holds_alternative<BatchNormalization>(layer.config());
                             });
}

Model with_prefix_frozen(const Model& model, const std::string& prefix) {
  std::set<std::string> layers;
  for (const auto& [name, layer] : model.contents().architecture.layers) {
    if (name.starts_with(prefix) || !layer.options().trainable) layers.insert(name);
  }
  return with_frozen(model, layers);
}

Frozen freeze(const Model& model, int64_t blocks) {
  const ModelContents& contents = model.contents();
  const Blocks all = blocks_of(model);
  const int64_t stem = contents.hub ? 1 : 0;
  const int64_t count = std::ssize(all) - stem - 1;
  if (count == 0) fail("the model is one block, so there is nothing to freeze before its head");
  if (blocks != all_blocks && (blocks < 0 || blocks > count))
    fail("the model has {} block{} before its head, so {} cannot be frozen", count, count == 1 ? "" : "s", blocks);
  if (blocks == all_blocks && is_language_model(model))
    fail("a language model has no head of its own to train; give --freeze a number of blocks, or use --lora");
  std::set<std::string> layers;
  for (int64_t i = 0; i < stem + std::min(blocks, count); ++i) layers.insert(all[i].begin(), all[i].end());
  if (contents.hub && blocks == all_blocks) {
    // A pooler that the folder lacks is random, and so a part of the head.
    std::ranges::copy_if(all.back(), std::inserter(layers, layers.end()), [&](const std::string& layer) {
      return contents.hub->layout.library || contents.has_value(layer + "/kernel");
    });
  }
  const std::string before = !contents.hub ? "" : takes_text(model) ? "the embeddings and " : "the stem and ";
  const std::string last =
      contents.hub || blocks == 0 ? "" : fmt::format(", up to '{}'", all[std::min(blocks, count) - 1].back());
  return {with_frozen(model, layers), blocks == all_blocks
                                          ? "all but the head" + last
                                          : fmt::format("{}{} of {} blocks{}", before, blocks, count, last)};
}

}  // namespace fulltilt
