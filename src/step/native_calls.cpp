#include "step/native_calls.h"

#include "core/check.h"
#include "core/integers.h"
#include "graph/attention.h"
#include "graph/primitives.h"
#include "step/graph_functions.h"
#include "transforms/differentiate.h"

namespace fulltilt {
namespace {

Tensors attend(const Json& options, const Tensors& floats, const Tensors& others) {
  const Tensor visible = options.at("is_masked") ? others.at(0) : Tensor{};
  const double dropout = options.at("dropout");
  const auto key_word = [&](int64_t i) { return reshape(slice(cast(others.back(), DType::uint32), {i}, {1}), {}); };
  return {attention(floats.at(0), floats.at(1), floats.at(2), visible, dropout,
                    dropout > 0 ? WordPair{key_word(0), key_word(1)} : WordPair{}, options.at("is_causal"))};
}

/// A derivative takes the operands of the one below it and the gradients of its results, and has a result for each of
/// those operands.
size_t float_operands(const Json& function, int64_t derivative) {
  size_t operands = function.at("inputs");
  size_t results = function.at("outputs");
  for (int64_t i = 0; i < derivative; ++i) results = std::exchange(operands, operands + results);
  return operands;
}

}  // namespace

Tensors NativeCalls::call(std::string_view config, const Tensors& operands) {
  return reading_json([&] {
    Json function = parse_json(config);
    const int64_t derivative = function.at("derivative");
    function.erase("derivative");
    const size_t floats = float_operands(function, derivative);
    if (floats > operands.size()) fail("it needs {} operands, and has {}", floats, operands.size());
    const auto middle = operands.begin() + static_cast<int64_t>(floats);
    return use_of(function, derivative, {operands.begin(), middle}, {middle, operands.end()}).results;
  });
}

const NativeCalls::Use& NativeCalls::use_of(const Json& function, int64_t derivative, const Tensors& floats,
                                            const Tensors& others) {
  std::string key = json_text(function);
  for (const Tensor& operand : join(floats, others)) key += fmt::format(" {}.{}", operand.node().id, operand.index());
  if (const auto known = uses_.find(key); known != uses_.end()) return known->second;

  Use use;
  if (derivative == 0) {
    for (const Tensor& operand : floats) use.sources.push_back(alias_of(operand));
    use.results = function.at("function") == "attention" ? attend(function, use.sources, others)
                                                         : standardize(function, use.sources.at(0));
  } else {
    const auto middle = floats.begin() + static_cast<int64_t>(float_operands(function, derivative - 1));
    const Use& lower = use_of(function, derivative - 1, {floats.begin(), middle}, others);
    use.sources = lower.sources;
    Tensors gradients;
    for (const Tensor& gradient : Tensors(middle, floats.end())) {
      use.sources.push_back(alias_of(gradient));
      // A framework spells out the gradient of a result that nothing uses.
      gradients.push_back(uniform_value(gradient) == 0 ? Tensor{} : use.sources.back());
    }
    use.results = or_zeros(vjp(lower.results, gradients, lower.sources), lower.sources);
  }
  return uses_.emplace(std::move(key), std::move(use)).first->second;
}

}  // namespace fulltilt
