// The part of a model that gives each example's embedding.
#include <algorithm>

#include "core/check.h"
#include "fulltilt/pretrained.h"
#include "models/hub/hub_model.h"
#include "models/model_contents.h"
#include "nn/layers/kinds.h"

namespace fulltilt {
namespace {

size_t value_of_layer(const Architecture& architecture, const std::string& name) {
  const auto name_of_call = [&](const Architecture::Call& call) { return architecture.layers[call.layer].name; };
  return architecture.inputs.size() +
         (std::ranges::find(architecture.calls, name, name_of_call) - architecture.calls.begin());
}

/// The layers up to `value`, followed by `ending`, with the model's weights. Any positions that `value` has, as a
/// sequence or an image does, are averaged.
Model cut_at(const Model& model, size_t value, std::vector<Layer> ending = {}) {
  const ModelContents& whole = model.contents();
  const size_t rank = whole.outline.shapes[value].size();
  if (rank < 2 || rank > 5) fail("the model's features have {} axes, so they make no vector for each example", rank);
  const std::array<Layer, 4> poolings{Identity{}, GlobalAveragePooling1D{}, GlobalAveragePooling2D{},
                                      GlobalAveragePooling3D{}};
  ending.insert(ending.begin(), poolings.at(rank - 2));
  Architecture architecture = whole.architecture;
  const size_t inputs = architecture.inputs.size();
  size_t calls = std::max(value + 1, inputs) - inputs;
  while (calls < architecture.calls.size() && architecture.calls[calls].result > 0) ++calls;
  architecture.calls.resize(calls);
  for (const Layer& layer : ending) {
    architecture.calls.push_back({architecture.layers.size(), {value}, {}});
    architecture.layers.push_back({fmt::format("embedding {}", architecture.calls.size() - calls), layer});
    value = inputs + architecture.calls.size() - 1;
  }
  architecture.outputs = {value};
  architecture.output_names = {"embedding"};
  Model part(std::make_shared<ModelContents>(std::move(architecture), whole.options));
  part.contents().hub = whole.hub;
  for (const WeightInfo& weight : part.weights()) part.set_weight(weight.name, model.weight(weight.name));
  return part;
}

Model sentence_embedder(const Model& encoder) {
  const hub::Pooling& pooling = encoder.contents().hub->pooling;
  if (!pooling.obstacle.empty())
    fail("{}; without that file, the embedding is the mean over the tokens", pooling.obstacle);
  std::vector<Layer> ending;
  if (!pooling.takes_first_token) ending.emplace_back(Rescaling{{1 / hub::mean_block_gain}});
  if (pooling.normalizes) ending.emplace_back(UnitNormalization{});
  const Model model = pooling.takes_first_token ? encoder : hub::with_mean_block(encoder);
  // The last block computes only the first token. It begins with its attention.
  const std::vector<std::vector<std::string>>& blocks = model.contents().hub->layout.blocks;
  const std::vector<std::string>& last = blocks[blocks.size() - 2];
  return cut_at(model, value_of_layer(model.contents().architecture, pooling.takes_first_token ? last.back() : last[0]),
                ending);
}

bool is_activation(const LayerConfig& layer) {
  return std::holds_alternative<Activation>(layer) || std::holds_alternative<Softmax>(layer) ||
         std::holds_alternative<Identity>(layer);
}

/// The input of the model's last layer with weights, or its output if it is a backbone. As for a new head, a model
/// that shows no sign of predicting anything is a backbone unless it ends in a Dense layer.
size_t features_in(const Model& model) {
  const ModelContents& contents = model.contents();
  const Architecture& architecture = contents.architecture;
  const Activation last = model.output_activation();
  const bool predicts = model.settings().loss || !model.settings().loss_terms.empty() || last == Activation::softmax ||
                        last == Activation::log_softmax || last == Activation::sigmoid;
  for (size_t value = architecture.outputs[0]; value >= architecture.inputs.size();) {
    const Architecture::Call& call = architecture.calls[value - architecture.inputs.size()];
    const auto& [name, layer] = architecture.layers[call.layer];
    if (std::holds_alternative<Dense>(layer.config())) return call.inputs[0];
    if (!predicts && !is_activation(layer.config())) return architecture.outputs[0];
    if (call.inputs.size() > call.options.masks.size() + 1)
      fail("the model ends in '{}', which joins several values, so no one layer's input is its embedding", name);
    if (std::ranges::count(contents.outline.weights, name, &WeightRequest::layer) > 0 &&
        !class_name(layer.config()).ends_with("Normalization"))
      return call.inputs[0];
    value = call.inputs[0];
  }
  fail("the model has no layer with weights, so it has no embedding");
}

}  // namespace

Model feature_model(const Model& model) {
  require_layers(model, "take its features");
  const Architecture& architecture = model.contents().architecture;
  if (architecture.outputs.size() != 1)
    fail("the model has {} outputs, so it has no one last layer to take features from", architecture.outputs.size());
  if (const auto& origin = model.contents().hub; origin && origin->layout.library) {
    if (origin->layout.last_layer.empty())
      fail("the model does not end in one linear layer with a bias, whose input would be its embedding");
    if (takes_text(model) && !has_head(model))
      fail("the embeddings of this kind of text model are those that its head sees, and it has none; train it first");
  }
  if (has_head(model)) return cut_at(model, features_in(model));
  return takes_text(model) ? sentence_embedder(model) : cut_at(model, architecture.outputs[0]);
}

}  // namespace fulltilt
