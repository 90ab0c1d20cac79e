#include "nn/architecture.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/check.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "nn/layers/kinds.h"

namespace fulltilt {
namespace {

using Definition = const SymbolDefinition*;

const LayerConfig* identity(const Layer& layer) { return &layer.config(); }

/// Keras's order: by falling distance from the outputs, where all the calls of a shared layer are pushed back to its
/// earliest; layers at one distance go in the order that a search from the outputs meets them.
class DepthOrder {
 public:
  explicit DepthOrder(const std::vector<Symbol>& outputs) {
    for (const Symbol& output : outputs) search(&output.definition());
    for (const Definition symbol : finished_ | std::views::reverse) {
      int64_t& layer_depth = layer_depths_[identity(*symbol->layer)];
      layer_depth = deepen(symbol, layer_depth);
      for (const Symbol& input : symbol->inputs) {
        if (input.definition().layer) deepen(&input.definition(), layer_depth + 1);
      }
    }
    std::ranges::stable_sort(calls, std::greater(), [&](Definition symbol) { return depths_.at(symbol); });
    std::ranges::stable_sort(layers, std::greater(),
                             [&](const Layer& layer) { return layer_depths_.at(identity(layer)); });
  }

  std::vector<Definition> calls;
  std::vector<Layer> layers;

 private:
  void search(Definition symbol) {
    if (!symbol->layer || !seen_.insert(symbol).second) return;
    if (layer_depths_.try_emplace(identity(*symbol->layer), 0).second) layers.push_back(*symbol->layer);
    for (const Symbol& input : symbol->inputs) search(&input.definition());
    finished_.push_back(symbol);
  }

  int64_t deepen(Definition symbol, int64_t at_least) {
    const auto [entry, is_new] = depths_.try_emplace(symbol, 0);
    if (is_new) calls.push_back(symbol);
    return entry->second = std::max(entry->second, at_least);
  }

  std::set<Definition> seen_;
  std::vector<Definition> finished_;
  std::map<Definition, int64_t> depths_;
  std::map<const LayerConfig*, int64_t> layer_depths_;
};

void name_the_rest(Architecture& architecture) {
  std::vector<std::pair<std::string*, std::string>> names_and_stems;
  names_and_stems.reserve(architecture.inputs.size() + architecture.layers.size());
  for (auto& input : architecture.inputs) names_and_stems.emplace_back(&input.name, "input_layer");
  for (auto& [name, layer] : architecture.layers)
    names_and_stems.emplace_back(&name, snake_case(class_name(layer.config())));
  std::set<std::string> taken{""};
  for (const auto& [name, stem] : names_and_stems) {
    if (!name->empty() && !taken.insert(*name).second) fail("two layers have the name '{}'", *name);
  }
  std::map<std::string, int> counts;
  for (const auto& [name, stem] : names_and_stems) {
    if (!name->empty()) continue;
    while (!taken.insert(*name).second) {
      const int number = counts[stem]++;
      *name = number == 0 ? stem : fmt::format("{}_{}", stem, number);
    }
  }
}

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
    if (is_new) requests[request.layer].push_back(request);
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

  /// By the layer's name.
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

Symbol input(Shape example, DType dtype, std::string name) {
  if (!std::ranges::all_of(example, [](int64_t extent) { return extent >= 1 || extent == any_extent; })) {
    fail("an input's extents must be at least 1, or any_extent, but are {}", to_string(example));
  }
  return Symbol(std::make_shared<SymbolDefinition>(
      SymbolDefinition{.example = {dtype, std::move(example)}, .name = std::move(name)}));
}

Symbol Layer::operator()(std::vector<Symbol> inputs, CallOptions options) const {
  const std::string_view kind = class_name(config());
  if (inputs.empty()) fail("a {} layer was given no input", kind);
  for (const auto& [role, regularizer] : this->options().regularizers) {
    if (!contains(regularizer_roles(config()), role)) fail("a {} layer has no {} regularizer", kind, role);
  }
  const bool attends = std::holds_alternative<MultiHeadAttention>(config());
  if (!attends && (options.use_causal_mask || options.attention_scores)) fail("a {} layer has no attention", kind);
  for (const auto& [name, mask] : options.masks) {
    const bool is_of_attention = name == "value_mask" || name == "key_mask" || name == "attention_mask";
    if (is_of_attention ? !attends : name != "mask") fail("a {} layer takes no '{}'", kind, name);
    inputs.push_back(mask);
  }
  return Symbol(std::make_shared<SymbolDefinition>(SymbolDefinition{*this, std::move(inputs), std::move(options)}));
}

Architecture connect(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs,
                     const std::vector<Symbol>& unused) {
  if (inputs.empty() || outputs.empty()) fail("a model needs at least one input and one output");
  Architecture architecture;
  std::map<Definition, size_t> values;
  for (const Symbol& symbol : inputs) {
    const SymbolDefinition& definition = symbol.definition();
    if (definition.layer) fail("a model's inputs must come from input(), not from a layer");
    if (!values.try_emplace(&definition, values.size()).second) fail("a model has the same input twice");
    architecture.inputs.push_back({definition.name, definition.example});
  }
  const auto numbers_of = [&](const std::vector<Symbol>& symbols) {
    std::vector<size_t> numbers;
    for (const Symbol& symbol : symbols) {
      const auto found = values.find(&symbol.definition());
      if (found == values.end()) fail("the model's outputs depend on an input that is not among its inputs");
      numbers.push_back(found->second);
    }
    return numbers;
  };
  const DepthOrder order(join(outputs, unused));
  std::map<const LayerConfig*, size_t> layer_numbers;
  for (const Layer& layer : order.layers) {
    layer_numbers.emplace(identity(layer), architecture.layers.size());
    architecture.layers.push_back({layer.options().name, layer});
  }
  for (const Definition call : order.calls) {
    architecture.calls.push_back({layer_numbers.at(identity(*call->layer)), numbers_of(call->inputs), call->options});
    values.emplace(call, values.size());
  }
  architecture.outputs = numbers_of(outputs);
  name_the_rest(architecture);
  for (const size_t value : architecture.outputs) {
    architecture.output_names.push_back(
        value < inputs.size() ? architecture.inputs[value].name
                              : architecture.layers[architecture.calls[value - inputs.size()].layer].name);
  }
  return architecture;
}

void reorder_layers(Architecture& architecture, const std::vector<Layer>& order) {
  std::map<const LayerConfig*, size_t> ranks;
  for (const Layer& layer : order) ranks.try_emplace(identity(layer), ranks.size());
  std::vector<size_t> old_numbers(architecture.layers.size());
  std::iota(old_numbers.begin(), old_numbers.end(), 0);
  std::ranges::sort(old_numbers, {},
                    [&](size_t number) { return ranks.at(identity(architecture.layers[number].layer)); });
  architecture.layers = pick(architecture.layers, old_numbers);
  const Axes new_numbers = inverse_permutation({old_numbers.begin(), old_numbers.end()});
  for (Architecture::Call& call : architecture.calls) call.layer = new_numbers[call.layer];
}

Policy policy_of(const Architecture& architecture) {
  Policy found = Policy::float32;
  for (const Architecture::NamedLayer& each : architecture.layers) {
    const Policy own = each.layer.options().policy.value_or(Policy::float32);
    if (found != Policy::mixed_bfloat16 && own != Policy::float32) found = own;
  }
  return found;
}

std::vector<Masked> trace_values(const Architecture& architecture, const std::vector<Tensor>& inputs, Mode mode,
                                 Environment& environment) {
  const bool is_mixed = policy_of(architecture) != Policy::float32;
  if (inputs.size() != architecture.inputs.size()) {
    fail("the model has {} input(s), but was given {}", architecture.inputs.size(), inputs.size());
  }
  std::vector<Masked> values(inputs.size());
  std::ranges::transform(inputs, architecture.inputs, values.begin(), as_input);
  for (const Architecture::Call& call : architecture.calls) {
    const auto& [name, layer] = architecture.layers[call.layer];
    LayerCall use{name, layer.options(), call.options, pick(values, call.inputs), {}, mode, environment};
    use.keeps_float32 = is_mixed && layer.options().policy == Policy::float32;
    if (call.options.training) use.mode = *call.options.training ? Mode::training : Mode::inference;
    for (const auto& entry : call.options.masks | std::views::reverse) {
      (entry.first == "mask" ? use.inputs[0].mask : use.named_masks[entry.first]) =
          cast(use.inputs.back().tensor, DType::boolean);
      use.inputs.pop_back();
    }
    values.push_back(call_layer(layer.config(), use));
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
