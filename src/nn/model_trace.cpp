#include "nn/model_trace.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"

namespace fulltilt {
namespace {

/// As in Keras, a last axis of one position may be added or dropped.
Tensor as_input(const Tensor& given, const Architecture::Input& input) {
  if (given.rank() == 0) fail("the model's input '{}' was given a single number, not a batch", input.name);
  const Shape& wanted = input.example.shape;
  const Shape example(given.shape().begin() + 1, given.shape().end());
  Shape shape = example;
  if (shape.size() == wanted.size() + 1 && shape.back() == 1) shape.pop_back();
  if (shape.size() + 1 == wanted.size() && wanted.back() == 1) shape.push_back(1);
  if (!std::ranges::equal(shape, wanted,
                          [](int64_t has, int64_t wants) { return has == wants || wants == any_extent; })) {
    fail(
        "each example has the shape {}, but the model's input '{}' takes {}; reshape the data, or use a model made for "
        "it",
        to_string(example), input.name, describe_example(wanted));
  }
  return cast(reshape(given, join({given.extent(0)}, shape)), input.example.dtype);
}

class OutlineEnvironment final : public Environment {
 public:
  Tensor weight(const WeightRequest& request) override {
    const auto [known, is_new] = shapes_.try_emplace(request.name, request.shape);
    if (is_new) requests[OriginScope::current().layer].push_back(request);
    if (known->second != request.shape) {
      fail("it is shared, but its inputs need a weight of {} in one place and of {} in another",
           to_string(known->second), to_string(request.shape));
    }
    return parameter({DType::float32, request.shape});
  }
  void update(const std::string& /*weight*/, const Tensor& /*value*/) override {}
  WordPair random_key(const std::string& /*caller*/, const std::string& /*path*/) override {
    return {scalar(0, DType::uint32), scalar(0, DType::uint32)};
  }

  void penalize(const Tensor& /*penalty*/) override {}
  ImportedResults build(const Imported& layer, const ImportedCall& call) override {
    std::vector<TensorType> types(call.inputs.size());
    std::ranges::transform(call.inputs, types.begin(), &Tensor::type);
    ImportedResults results;
    for (const TensorType& type : layer.result_types(types)) results.outputs.push_back(parameter(type));
    return results;
  }

  /// The weights that each layer asked for, by the layer's name.
  std::map<std::string, std::vector<WeightRequest>> requests;

 private:
  std::map<std::string, Shape> shapes_;
};

Outline outline_at(const Architecture& architecture, int64_t batch, int64_t open_extent) {
  std::vector<TensorType> types;
  for (const auto& input : architecture.inputs) {
    types.push_back({input.example.dtype, join({batch}, input.example.shape)});
    std::ranges::replace(types.back().shape, any_extent, open_extent);
  }
  return outline(architecture, types);
}

}  // namespace

std::vector<Masked> trace_values(const Architecture& architecture, const std::vector<Tensor>& inputs, Mode mode,
                                 Environment& environment) {
  const bool is_mixed = policy_of(architecture) != Policy::float32;
  if (inputs.size() != architecture.inputs.size()) {
    fail("the model has {} input(s), but was given {}", architecture.inputs.size(), inputs.size());
  }
  std::vector<Masked> values(inputs.size());
  std::ranges::transform(inputs, architecture.inputs, values.begin(), as_input);
  for (const Architecture::Call& call : architecture.calls) {
    if (call.result > 0) continue;
    const auto& [name, layer] = architecture.layers[call.layer];
    LayerCall use{name, layer.options(), call.options, pick(values, call.inputs), {}, mode, environment};
    use.keeps_float32 = is_mixed && layer.options().policy == Policy::float32;
    if (call.options.training) use.mode = *call.options.training ? Mode::training : Mode::inference;
    for (const auto& entry : call.options.masks | std::views::reverse) {
      const Masked given = use.inputs.back();
      use.inputs.pop_back();
      if (entry.first == mask_source_key) {
        use.inputs[0].mask = given.mask;
      } else {
        (entry.first == "mask" ? use.inputs[0].mask : use.named_masks[entry.first]) =
            cast(given.tensor, DType::boolean);
      }
    }
    for (const Masked& result : call_layer(layer.config(), use)) values.push_back(result);
  }
  return values;
}

Outline outline(const Architecture& architecture, const std::vector<TensorType>& inputs) {
  std::vector<Tensor> batch(inputs.size());
  std::ranges::transform(inputs, batch.begin(), [](const TensorType& type) { return parameter(type); });
  OutlineEnvironment environment;
  Outline result;
  for (const Masked& value : trace_values(architecture, batch, Mode::inference, environment)) {
    result.shapes.push_back(value.tensor.shape());
  }
  for (const auto& layer : architecture.layers) {
    for (const WeightRequest& request : environment.requests[layer.name]) result.weights.push_back(request);
  }
  return result;
}

Outline outline(const Architecture& architecture) {
  // Two traces show what varies. Their extents have many divisors, so that poolings and reshapes go through.
  constexpr int64_t open_extent = 3840;
  Outline result = outline_at(architecture, 2, open_extent);
  const Outline other = outline_at(architecture, 3, 2 * open_extent);
  for (size_t i = 0; i < result.weights.size(); ++i) {
    if (result.weights[i].shape != other.weights[i].shape) {
      fail("the size of '{}' depends on an extent that the model's input leaves open", result.weights[i].name);
    }
  }
  for (size_t i = 0; i < result.shapes.size(); ++i) {
    if (result.shapes[i].size() != other.shapes[i].size()) fail("the number of a value's axes depends on the batch");
    std::ranges::transform(result.shapes[i], other.shapes[i], result.shapes[i].begin(),
                           [](int64_t a, int64_t b) { return a == b ? a : any_extent; });
  }
  return result;
}

std::string describe_example(const Shape& example) {
  std::string text;
  for (const int64_t extent : example) {
    text.append(text.empty() ? "" : ", ").append(extent == any_extent ? "any" : std::to_string(extent));
  }
  return "[" + text + "]";
}

}  // namespace fulltilt
