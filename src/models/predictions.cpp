// What a model's outputs mean, and writing them to files.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/files.h"
#include "data/values.h"
#include "fulltilt/predictions.h"
#include "models/model_contents.h"
#include "nn/layers/kinds.h"
#include "nn/scores.h"

namespace fulltilt {
namespace {

enum class Meaning : uint8_t { values, one_class, each_class };

struct Reading {
  Meaning meaning;
  bool are_logits;
};

/// The loss says, and failing that the last activation.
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

Array labels_from(const Array& probabilities, Meaning meaning) {
  if (const auto row = first_non_finite(probabilities))
    fail("the output for example {} is not a number, so it has no label", *row);
  const std::span<const float> values = probabilities.values<float>();
  const auto classes = static_cast<size_t>(meaning == Meaning::one_class ? probabilities.shape().back() : 1);
  std::vector<int32_t> labels;
  for (size_t start = 0; start < values.size(); start += classes) {
    const std::span<const float> row = values.subspan(start, classes);
    const auto likeliest = static_cast<int32_t>(std::ranges::max_element(row) - row.begin());
    labels.push_back(classes == 1 && row[0] > 0.5 ? 1 : likeliest);
  }
  const int64_t examples = probabilities.shape()[0];
  return {{examples, std::ssize(labels) / examples}, labels};
}

std::string csv_of(const Array& array, std::string_view column) {
  const int64_t width = example_size(array);
  std::string text = "id";
  for (int64_t i = 0; i < width; ++i)
    text += width == 1 ? fmt::format(",{}", column) : fmt::format(",{}_{}", column, i);
  for_each_value(array, [&](int64_t position, double value) {
    if (position % width == 0) fmt::format_to(std::back_inserter(text), "\n{}", position / width);
    text += array.dtype() == DType::float32 ? fmt::format(",{}", static_cast<float>(value)) : fmt::format(",{}", value);
  });
  return text + "\n";
}

}  // namespace

Activation Model::output_activation() const {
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
    if (has_weights || is_merge(layer) || std::holds_alternative<Lambda>(layer)) break;
    value = call.inputs[0];
  }
  return Activation::linear;
}

void save_predictions(const Model& model, const Array& outputs, const std::filesystem::path& path,
                      const PredictionFileOptions& options) {
  const bool is_csv = path.extension() == ".csv";
  if (!is_csv && path.extension() != ".npy") fail("predictions go to a .npy or a .csv file, not to {}", path.string());
  if (outputs.shape().empty() || outputs.size() == 0) fail("there are no predictions in {}", to_string(outputs.type()));
  const auto [meaning, are_logits] = reading_of(model);
  if (options.probabilities && meaning == Meaning::values) {
    fail("the model has no probabilities: its loss is not a cross-entropy, and it does not end in a softmax");
  }
  const bool as_labels = is_csv && !options.probabilities && meaning != Meaning::values;
  Array array = are_logits && (options.probabilities || as_labels) ? probabilities_from(outputs, meaning) : outputs;
  if (as_labels) array = labels_from(array, meaning);
  if (is_csv) {
    write_file(path, csv_of(array, as_labels ? "label" : options.probabilities ? "probability" : "prediction"));
  } else {
    save_npy(array, path);
  }
}

}  // namespace fulltilt
