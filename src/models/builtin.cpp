// The built-in models: a body, between a scaling and a head that are both made from the data.
#include <algorithm>
#include <cmath>
#include <set>

#include "core/integers.h"
#include "core/names.h"
#include "data/values.h"
#include "models/builtin_bodies.h"
#include "models/model_contents.h"

namespace fulltilt {
namespace {

/// Bytes are taken for pixels. Other numbers are standardised: each column of a table, each channel of an image.
Rescaling scaling_for(const Array& x) {
  if (x.dtype() == DType::uint8) return {{1.0 / 255}};
  if (const auto row = first_non_finite(x))
    fail("example {} holds a NaN or an infinity; fill in or drop such values", *row);
  const size_t rank = x.shape().size();
  const int64_t channels = rank == 2 || rank == 4 ? x.shape().back() : 1;
  const auto count = static_cast<double>(x.size()) / static_cast<double>(channels);
  std::vector<double> means(channels);
  std::vector<double> variances(channels);
  for_each_value(x, [&](int64_t i, double value) { means[i % channels] += value / count; });
  for_each_value(x, [&](int64_t i, double value) {
    const double deviation = value - means[i % channels];
    variances[i % channels] += deviation * deviation / count;
  });
  Rescaling scaling{{}, {}};
  for (int64_t i = 0; i < channels; ++i) {
    const double deviation = std::sqrt(variances[i]);
    scaling.scale.push_back(deviation > 1e-6 * std::abs(means[i]) ? 1 / deviation : 1);
    scaling.offset.push_back(-means[i] * scaling.scale.back());
  }
  return scaling;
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

}  // namespace

std::vector<std::string> builtin_model_names() {
  std::vector<std::string> names;
  for (const auto& body : builtin_bodies()) names.emplace_back(body.first);
  return names;
}

Model builtin_model(std::string_view name, const Dataset& data, const BuiltinOptions& options) {
  const Body& body = named(builtin_bodies(), name, "built-in model");
  const Examples& examples = data.examples();
  return in_context(data.name(), [&] {
    if (examples.inputs.size() != 1 || examples.targets.size() != 1) {
      fail("{} needs one array of inputs and one of targets, but there are {} and {}", name, examples.inputs.size(),
           examples.targets.size());
    }
    const Score loss = options.loss ? options.loss : loss_for(examples.targets[0]);
    Shape example = example_shape(examples.inputs[0]);
    if (body.takes_images && ((example.size() != 2 && example.size() != 3) || example[0] < 4 || example[1] < 4)) {
      fail(
          "{} takes images of at least 4 by 4, as [height, width] or [height, width, channels], but each example is "
          "{}; "
          "reshape the data, or use mlp",
          name, to_string(example));
    }
    if (example.empty() || (example.size() == 2 && body.takes_images)) example.push_back(1);
    const Symbol x = input(example);
    const Layer scaling = scaling_for(examples.inputs[0]);
    const Layer head = head_for(loss, examples.targets[0]);
    Model model({x}, {head(body.wire(scaling(x)))}, {std::string(name), options.seed});
    const auto has_one_input = [](const Architecture::Call& call) { return call.inputs.size() == 1; };
    model.contents().is_sequential = std::ranges::all_of(model.contents().architecture.calls, has_one_input);
    model.contents().settings = {Optimizer{.schedule = Schedule{Decay::cosine}}, loss, metrics_for(loss)};
    return model;
  });
}

}  // namespace fulltilt
