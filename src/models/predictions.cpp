// What a model's outputs mean.
#include "fulltilt/predictions.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "data/records/encoding.h"
#include "data/values.h"
#include "models/model_contents.h"
#include "nn/layers/kinds.h"

namespace fulltilt {
namespace {

using Meaning = Predictions::Meaning;

struct Reading {
  Meaning meaning;
  bool are_logits;
};

/// Infers the outputs' meaning from the loss, or failing that from the last activation.
Reading reading_of(const Model& model) {
  const Activation last = model.output_activation();
  const Score& loss = model.settings().loss;
  const bool is_squashed = last == Activation::softmax || last == Activation::sigmoid;
  if (const auto* sparse = loss.target<SparseCategoricalCrossentropy>())
    return {Meaning::one_class, sparse->from_logits && !is_squashed};
  if (const auto* dense = loss.target<CategoricalCrossentropy>())
    return {Meaning::one_class, dense->from_logits && !is_squashed};
  if (const auto* binary = loss.target<BinaryCrossentropy>())
    return {Meaning::each_class, binary->from_logits && !is_squashed};
  if (const auto* focal = loss.target<CategoricalFocalCrossentropy>())
    return {Meaning::one_class, focal->from_logits && !is_squashed};
  if (const auto* focal = loss.target<BinaryFocalCrossentropy>())
    return {Meaning::each_class, focal->from_logits && !is_squashed};
  if (last == Activation::softmax || last == Activation::log_softmax)
    return {Meaning::one_class, last != Activation::softmax};
  return {last == Activation::sigmoid && !loss ? Meaning::each_class : Meaning::values, false};
}

Array probabilities_from(Array logits, Meaning meaning) {
  const std::span<float> values = logits.mutable_values<float>();
  if (meaning == Meaning::each_class) {
    for (float& value : values) value = 1 / (1 + std::exp(-value));
    return logits;
  }
  const auto classes = static_cast<size_t>(logits.shape().back());
  for (size_t start = 0; start < values.size(); start += classes) {
    const std::span<float> row = values.subspan(start, classes);
    const float largest = std::ranges::max(row);
    for (float& value : row) value = std::exp(value - largest);
    const double total = std::accumulate(row.begin(), row.end(), 0.0);
    for (float& value : row) value = static_cast<float>(value / total);
  }
  return logits;
}

}  // namespace

Activation Model::output_activation() const {
  require_layers(*this, "tell its last activation");
  const Architecture& architecture = contents_->architecture;
  for (size_t value = architecture.outputs[0]; value >= architecture.inputs.size();) {
    const Architecture::Call& call = architecture.calls[value - architecture.inputs.size()];
    const LayerConfig& layer = architecture.layers[call.layer].layer.config();
    if (std::holds_alternative<Softmax>(layer)) return Activation::softmax;
    if (const auto* own = std::get_if<Activation>(&layer); own != nullptr && *own != Activation::linear) return *own;
    const auto own_activation = [](const auto& config) -> std::optional<Activation> {
      if constexpr (requires { config.activation; }) return config.activation;
      return std::nullopt;
    };
    if (const std::optional<Activation> activation = std::visit(own_activation, layer)) return *activation;
    // An operation may be a softmax or a sigmoid, which the losses find by themselves.
    const bool has_weights =
        std::ranges::count(contents_->outline.weights, architecture.layers[call.layer].name, &WeightRequest::layer) > 0;
    const bool is_code = std::holds_alternative<Lambda>(layer) || std::holds_alternative<Imported>(layer);
    if (has_weights || is_merge(layer) || is_plain_attention(layer) || is_code) break;
    value = call.inputs[0];
  }
  return Activation::linear;
}

Predictions interpret(const Model& model, const Array& outputs, const Preprocessing& preprocessing) {
  if (outputs.shape().empty() || outputs.size() == 0) fail("there are no predictions in {}", to_string(outputs.type()));
  const auto [meaning, are_logits] = reading_of(model);
  Predictions predictions{outputs, meaning, are_logits, preprocessing};
  if (!preprocessing || preprocessing.encoding()->target.scalings.empty()) return predictions;
  const std::vector<Scaling>& scalings = preprocessing.encoding()->target.scalings;
  if (example_size(outputs) != std::ssize(scalings))
    fail("the model gives {} values, but its preprocessing is for {}", example_size(outputs), scalings.size());
  const std::span<float> values = predictions.values.mutable_values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    const auto [mean, deviation] = scalings[i % scalings.size()];
    values[i] = static_cast<float>(predictions.quantities.emplace_back((values[i] * deviation) + mean));
  }
  return predictions;
}

Predictions without_logits(Predictions predictions) {
  if (std::exchange(predictions.are_logits, false))
    predictions.values = probabilities_from(predictions.values, predictions.meaning);
  return predictions;
}

}  // namespace fulltilt
