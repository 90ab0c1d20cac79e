#include "nn/architecture.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/check.h"
#include "core/integers.h"
#include "nn/layers/kinds.h"

namespace fulltilt {
namespace {

using Definition = const SymbolDefinition*;

const LayerConfig* identity(const Layer& layer) { return &layer.config(); }

/// The symbol of the first result of the call that gives `symbol`.
Definition call_of(const Symbol& symbol) {
  const SymbolDefinition& definition = symbol.definition();
  return definition.result == 0 ? &definition : &definition.inputs[0].definition();
}

void check_call(const Layer& layer, size_t inputs, const CallOptions& options) {
  const LayerConfig& config = layer.config();
  const std::string_view kind = class_name(config);
  if (inputs == 0) fail("a {} layer was given no input", kind);
  for (const auto& [role, regularizer] : layer.options().regularizers) {
    if (!contains(regularizer_roles(config), role)) fail("a {} layer has no {} regularizer", kind, role);
  }
  for (const auto& [role, constraint] : layer.options().constraints) {
    if (!contains(constraint_roles(config), role)) fail("a {} layer has no {} constraint", kind, role);
  }
  if (layer.options().time_distributed && (inputs > 1 || result_count(config) > 1 || options.attention_scores))
    fail("a time-distributed {} layer must have one input and one result", kind);
  const bool has_heads = std::holds_alternative<MultiHeadAttention>(config);
  const bool attends = has_heads || is_plain_attention(config);
  if (!attends && (options.use_causal_mask || options.attention_scores)) fail("a {} layer has no attention", kind);
  for (const auto& [name, mask] : options.masks) {
    const bool is_taken = name == "mask" || name == mask_source_key || (attends && name == "value_mask") ||
                          (has_heads && (name == "key_mask" || name == "attention_mask"));
    if (!is_taken) fail("a {} layer takes no '{}'", kind, name);
  }
}

/// Keras's order: by falling distance from the outputs, where all the calls of a shared layer are pushed back to its
/// earliest; layers at one distance go in the order that a search from the outputs meets them.
class DepthOrder {
 public:
  explicit DepthOrder(const std::vector<Symbol>& outputs) {
    for (const Symbol& output : outputs) search(call_of(output));
    for (const Definition symbol : finished_ | std::views::reverse) {
      int64_t& layer_depth = layer_depths_[identity(*symbol->layer)];
      layer_depth = deepen(symbol, layer_depth);
      for (const Symbol& input : symbol->inputs) {
        if (input.definition().layer) deepen(call_of(input), layer_depth + 1);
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
    for (const Symbol& input : symbol->inputs) search(call_of(input));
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

}  // namespace

Symbol input(Shape example, DType dtype, std::string name) {
  if (!std::ranges::all_of(example, [](int64_t extent) { return extent >= 1 || extent == any_extent; })) {
    fail("an input's extents must be at least 1, or any_extent, but are {}", to_string(example));
  }
  return Symbol(std::make_shared<SymbolDefinition>(
      SymbolDefinition{.example = {dtype, std::move(example)}, .name = std::move(name)}));
}

Symbol Layer::operator()(std::vector<Symbol> inputs, CallOptions options) const {
  check_call(*this, inputs.size(), options);
  for (const auto& [name, mask] : options.masks) inputs.push_back(mask);
  if (this->options().time_distributed) ++options.time_axes;
  return Symbol(std::make_shared<SymbolDefinition>(SymbolDefinition{*this, std::move(inputs), std::move(options)}));
}

std::vector<Symbol> Layer::results(std::vector<Symbol> inputs, CallOptions options) const {
  std::vector<Symbol> symbols{(*this)(std::move(inputs), std::move(options))};
  while (symbols.size() < result_count(config())) {
    symbols.emplace_back(std::make_shared<SymbolDefinition>(
        SymbolDefinition{.layer = *this, .inputs = {symbols[0]}, .result = symbols.size()}));
  }
  return symbols;
}

Architecture connect(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs,
                     const std::vector<Symbol>& unused) {
  if (inputs.empty() || outputs.empty()) fail("a model needs at least one input and one output");
  Architecture architecture;
  // The number of each input, and of each call's first result.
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
      const auto found = values.find(call_of(symbol));
      if (found == values.end()) fail("the model's outputs depend on an input that is not among its inputs");
      numbers.push_back(found->second + symbol.definition().result);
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
    const size_t layer = layer_numbers.at(identity(*call->layer));
    const size_t first = inputs.size() + architecture.calls.size();
    architecture.calls.push_back({layer, numbers_of(call->inputs), call->options});
    for (size_t result = 1; result < result_count(call->layer->config()); ++result)
      architecture.calls.push_back({layer, {first}, {}, result});
    values.emplace(call, first);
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

bool has_imported_layers(const Architecture& architecture) {
  return std::ranges::any_of(architecture.layers, [](const Architecture::NamedLayer& named) {
    return std::holds_alternative<Imported>(named.layer.config());
  });
}

Policy policy_of(const Architecture& architecture) {
  Policy found = Policy::float32;
  for (const Architecture::NamedLayer& each : architecture.layers) {
    const Policy own = each.layer.options().policy.value_or(Policy::float32);
    if (found != Policy::mixed_bfloat16 && own != Policy::float32) found = own;
  }
  return found;
}

}  // namespace fulltilt
