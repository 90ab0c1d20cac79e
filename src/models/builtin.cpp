// The built-in models: a body, between a scaling and a head that are both made from the data.
#include <algorithm>
#include <cmath>
#include <set>

#include "core/integers.h"
#include "core/names.h"
#include "data/records/records.h"
#include "data/values.h"
#include "models/builtin_bodies.h"
#include "models/model_contents.h"
#include "nn/scores.h"

namespace fulltilt {
namespace {

constexpr const char* standardizer = "standardize";

/// Bytes are taken for pixels, and a table's columns are standardised already.
std::optional<Layer> scaling_for(const Selection& data) {
  if (data.inputs[0]->example().dtype == DType::uint8) return Rescaling{{1.0 / 255}};
  if (data.encoding && !data.encoding->input.features.empty()) return std::nullopt;
  return Layer(Normalization{}, {standardizer});
}

Score loss_for(const TargetEncoding& target) {
  switch (target.task) {
    case TargetKind::classes:
      return target.one_hot ? Score(CategoricalCrossentropy{}) : SparseCategoricalCrossentropy{};
    case TargetKind::soft: return target.names.size() > 1 ? Score(CategoricalCrossentropy{}) : BinaryCrossentropy{};
    case TargetKind::multi_label: return BinaryCrossentropy{};
    case TargetKind::numeric: return MeanSquaredError{};
  }
  fault("unknown task");
}

Score loss_for(const Array& y) {
  const auto classes = classes_of(y);
  if (example_size(y) > 1) {
    bool is_binary = true;
    for_each_value(y, [&](int64_t /*position*/, double value) { is_binary = is_binary && (value == 0 || value == 1); });
    if (classes) return CategoricalCrossentropy{};
    return is_binary ? Score(BinaryCrossentropy{}) : MeanSquaredError{};
  }
  if (y.dtype() != DType::float32) return SparseCategoricalCrossentropy{};
  // Floats are classes only if they count from 0 or 1 without a gap.
  if (!classes) return MeanSquaredError{};
  const std::set<int32_t> distinct(classes->begin(), classes->end());
  const bool is_dense = *distinct.begin() <= 1 && *distinct.rbegin() - *distinct.begin() < std::ssize(distinct);
  return is_dense && 2 * distinct.size() <= classes->size() ? Score(SparseCategoricalCrossentropy{})
                                                            : MeanSquaredError{};
}

int64_t class_count(const Array& y) {
  constexpr std::string_view way_out = "number the classes from 0, or for a regression choose the loss mse";
  if (example_size(y) != 1) fail("each target is {}, not one class number", to_string(example_shape(y)));
  // More classes than this many times the examples would nearly all be empty.
  const double bound = std::max(1000.0, 2 * static_cast<double>(y.size()));
  double largest = 1;
  for_each_value(y, [&](int64_t row, double label) {
    if (label < 0 || label >= bound || label != std::floor(label)) {
      fail("example {} has the label {}, which is out of range for a class; {}", row, label, way_out);
    }
    largest = std::max(largest, label);
  });
  return static_cast<int64_t>(largest) + 1;
}

Dense head_for(const Score& loss, const Array& y) {
  const auto ending = [&](const auto* crossentropy, Activation activation) {
    return crossentropy->from_logits ? Activation::linear : activation;
  };
  if (y.shape().size() > 2)
    fail("each target is {}, but a built-in model predicts one row", to_string(example_shape(y)));
  if (const auto* sparse = loss.target<SparseCategoricalCrossentropy>()) {
    return {class_count(y), ending(sparse, Activation::softmax)};
  }
  if (const auto* dense = loss.target<CategoricalCrossentropy>())
    return {example_size(y), ending(dense, Activation::softmax)};
  if (const auto* binary = loss.target<BinaryCrossentropy>())
    return {example_size(y), ending(binary, Activation::sigmoid)};
  if (const auto* focal = loss.target<CategoricalFocalCrossentropy>())
    return {example_size(y), ending(focal, Activation::softmax)};
  if (const auto* focal = loss.target<BinaryFocalCrossentropy>())
    return {example_size(y), ending(focal, Activation::sigmoid)};
  if (name_of(loss) == "kl_divergence") return {example_size(y), Activation::softmax};
  if (name_of(loss) == "dice") return {example_size(y), Activation::sigmoid};
  if (name_of(loss) == "poisson") return {example_size(y), Activation::softplus};
  return {example_size(y)};
}

std::vector<Metric> metrics_for(const Score& loss) {
  if (const auto* binary = loss.target<BinaryCrossentropy>()) {
    return {{"accuracy", BinaryAccuracy{binary->from_logits ? 0 : 0.5}}};
  }
  if (loss.target<BinaryFocalCrossentropy>() != nullptr) return {{"accuracy", BinaryAccuracy{}}};
  return {metric_named(name_of(loss).ends_with("crossentropy") ? "accuracy" : "mae")};
}

/// By each column of a table, or each channel of an image.
void standardize(Model& model, const Selection& data) {
  const std::string mean_name = std::string(standardizer) + "/mean";
  const auto weight = std::ranges::find(model.weights(), mean_name, &WeightInfo::name);
  if (weight == model.weights().end()) return;
  const Shape& example = data.inputs[0]->example().shape;
  std::vector<Moments> moments(example.size() == 1 || example.size() == 3 ? example.back() : 1);
  for_each_block(*data.inputs[0], data.rows, [&](int64_t first, const Array& block) {
    if (const auto row = first_non_finite(block))
      fail("example {} holds a NaN or an infinity; fill in or drop such values", first + *row);
    for_each_value(block, [&](int64_t i, double value) { moments[i % moments.size()].add(value); });
  });
  std::vector<float> means(element_count(weight->shape));
  std::vector<float> variances(means.size());
  for (size_t i = 0; i < means.size(); ++i) {
    const auto [mean, deviation] = moments[i % moments.size()].scaling();
    means[i] = static_cast<float>(mean);
    // In float32, a smaller spread is rounding.
    variances[i] = deviation > 1e-6 * std::abs(mean) ? static_cast<float>(deviation * deviation) : 1;
  }
  model.set_weight(mean_name, Array(weight->shape, means));
  model.set_weight(std::string(standardizer) + "/variance", Array(weight->shape, variances));
}

}  // namespace

void adapt_builtin_model(Model& model, const Dataset& data) {
  in_context(data.name(), [&] { standardize(model, *selection_of(data)); });
}

std::vector<std::string> builtin_model_names() {
  std::vector<std::string> names;
  for (const auto& body : builtin_bodies()) names.emplace_back(body.first);
  return names;
}

Model builtin_model(std::string_view name, const Dataset& data, const BuiltinOptions& options) {
  const Body& body = named(builtin_bodies(), name, "built-in model");
  const Selection examples = *selection_of(data);
  return in_context(data.name(), [&] {
    if (examples.inputs.size() != 1 || examples.targets.size() != 1) {
      fail("{} needs one array of inputs and one of targets, but there are {} and {}", name, examples.inputs.size(),
           examples.targets.size());
    }
    const Score loss = options.loss        ? options.loss
                       : examples.encoding ? loss_for(examples.encoding->target)
                                           : loss_for(examples.targets[0]);
    Shape example = examples.inputs[0]->example().shape;
    if (body.takes_images && ((example.size() != 2 && example.size() != 3) || example[0] < 4 || example[1] < 4)) {
      fail(
          "{} takes images of at least 4 by 4, as [height, width] or [height, width, channels], but each example is "
          "{}; "
          "reshape the data, or use mlp",
          name, to_string(example));
    }
    if (example.empty() || (example.size() == 2 && body.takes_images)) example.push_back(1);
    const Symbol x = input(example);
    const std::optional<Layer> scaling = scaling_for(examples);
    Dense head = head_for(loss, examples.targets[0]);
    // The last classes may have no example here.
    if (examples.encoding && takes_class_numbers(loss))
      head.units = std::max(head.units, examples.encoding->target.names.size());
    Model model({x}, {Layer(head)(body.wire(scaling ? (*scaling)(x) : x))}, {std::string(name), options.seed});
    standardize(model, examples);
    const auto has_one_input = [](const Architecture::Call& call) { return call.inputs.size() == 1; };
    model.contents().is_sequential = std::ranges::all_of(model.contents().architecture.calls, has_one_input);
    model.contents().settings = {Optimizer{.schedule = Schedule{Decay::cosine}}, loss, metrics_for(loss)};
    return model;
  });
}

}  // namespace fulltilt
