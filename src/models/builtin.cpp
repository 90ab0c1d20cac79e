// The built-in models: a body, between a scaling and a head that are both made from the data.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/integers.h"
#include "core/names.h"
#include "data/records/records.h"
#include "data/values.h"
#include "fulltilt/predictions.h"
#include "models/builtin_bodies.h"
#include "models/builtin_encoder.h"
#include "models/heads.h"
#include "models/model_contents.h"
#include "models/table_model.h"

namespace fulltilt {
namespace {

constexpr const char* standardizer_name = "standardize";

/// The layer that scales the input. Bytes are taken for pixels. A table needs none, as its columns are standardised
/// already.
std::optional<Layer> scaling_for(const Selection& data) {
  if (data.inputs[0]->example().dtype == DType::uint8) return Rescaling{{1.0 / 255}};
  if (data.encoding && !data.encoding->input.features.empty()) return std::nullopt;
  return Layer(Normalization{}, {standardizer_name});
}

/// Adapts the model's Normalization layer, if it has one, to each column of a table or each channel of an image.
void standardize(Model& model, const Selection& data) {
  const std::string mean_name = std::string(standardizer_name) + "/mean";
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
    // In float32, a smaller deviation is only rounding error.
    variances[i] = deviation > 1e-6 * std::abs(mean) ? static_cast<float>(deviation * deviation) : 1;
  }
  model.set_weight(mean_name, Array(weight->shape, means));
  model.set_weight(std::string(standardizer_name) + "/variance", Array(weight->shape, variances));
}

}  // namespace

void adapt_builtin_model(Model& model, const Dataset& data) {
  in_context(data.name(), [&] { standardize(model, *selection_of(data)); });
}

std::vector<std::string> builtin_model_names() {
  std::vector<std::string> names;
  for (const auto& body : builtin_bodies()) names.emplace_back(body.first);
  names.emplace_back(builtin_encoder_name);
  return names;
}

ModelNeeds needs_of_builtin(std::string_view name, const Score& loss) {
  ModelNeeds needs = needs_of(loss);
  if (name == builtin_encoder_name) needs.preprocessor = builtin_encoder_preprocessor();
  needs.embeds_columns = name == "mlp";
  // Models other than the ResNets flatten an image into a dense layer, which grows with its area.
  if (!name.starts_with("resnet")) needs.usual_image_size = 64;
  return needs;
}

Model builtin_model(std::string_view name, const Dataset& data, const BuiltinOptions& options) {
  if (!contains(builtin_model_names(), name))
    fail("there is no built-in model '{}'; choose from {}", name, fmt::join(builtin_model_names(), ", "));
  const Selection examples = *selection_of(data);
  return in_context(data.name(), [&] {
    const Head head = head_for(examples, options.loss);
    if (name == builtin_encoder_name) return builtin_encoder(examples, head, options.seed);
    if (name == "mlp" && has_embedded_columns(examples))
      return table_model(examples, head, {std::string(name), options.seed});
    const Body& body = named(builtin_bodies(), name, "built-in model");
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
    Model model({x}, {Layer(head.layer)(body.wire(scaling ? (*scaling)(x) : x))}, {std::string(name), options.seed});
    standardize(model, examples);
    const auto has_one_input = [](const Architecture::Call& call) { return call.inputs.size() == 1; };
    model.contents().is_sequential = std::ranges::all_of(model.contents().architecture.calls, has_one_input);
    model.contents().settings = {Optimizer{.schedule = Schedule{Decay::cosine}}, head.loss, metrics_for(head.loss)};
    model.contents().recipe = {.rate_drops = 1, .tolerance = 5e-3};
    return model;
  });
}

}  // namespace fulltilt
