#include "step/graph_functions.h"

#include "core/names.h"
#include "graph/attention.h"
#include "graph/control_flow.h"
#include "graph/primitives.h"
#include "graph/spatial.h"
#include "nn/loss_scaling.h"
#include "transforms/differentiate.h"

namespace fulltilt {
namespace {

struct FunctionCall {
  StepTracer& step;
  const Json& options;
  const Tensors& operands;

  const Tensor& operator[](size_t position) const {
    if (position >= operands.size()) fail("it needs more than {} operands", operands.size());
    return operands[position];
  }
  Axes list(const char* key) const { return options.at(key); }
};

/// Each is a list of the size, the stride, the dilation, the padding before and after, and the input's dilation.
SlidingAxes sliding_axes(const FunctionCall& call) {
  SlidingAxes axes;
  for (const std::array<int64_t, 6> axis : call.options.at("axes"))
    axes.push_back({{axis[0], axis[1], axis[2], axis[3], axis[4]}, axis[5]});
  return axes;
}

/// The fourth operand, if there is one, is the mask.
Tensors attention_function(const FunctionCall& call) {
  const double dropout = call.options.at("dropout");
  return {attention(call[0], call[1], call[2], call.operands.size() > 3 ? call[3] : Tensor{}, dropout,
                    dropout > 0 ? call.step.next_key() : WordPair{}, call.options.at("is_causal"))};
}

/// Takes the true gradients, and returns whether none of them has overflowed.
Tensors loss_scale_function(const FunctionCall& call) {
  std::vector<UnscaledGradient> gradients;
  gradients.reserve(call.operands.size());
  for (const Tensor& gradient : call.operands) gradients.push_back({gradient, false});
  return {adjust_loss_scale({}, gradients, call.step.state())};
}

const NameTable<Tensors (*)(const FunctionCall&)>& graph_functions() {
  using C = const FunctionCall&;
  static const NameTable<Tensors (*)(C)> functions{
      {"adjust_loss_scale", loss_scale_function},
      {"argsort", [](C c) { return Tensors{argsort({c[0]}, c.options.at("count"))}; }},
      {"attention", attention_function},
      {"batch_gather", [](C c) { return Tensors{batch_gather(c[0], c[1], c.options.at("batch_axes"))}; }},
      {"bits", [](C c) { return Tensors{bitcast(c[0], DType::int32)}; }},
      {"convolve",
       [](C c) {
         return Tensors{convolve(c[0], c[1], sliding_axes(c), c.options.at("groups"), c.options.at("is_flipped"))};
       }},
      {"cross_entropy", [](C c) { return Tensors{softmax_cross_entropy(c[0], c[1])}; }},
      {"dot",
       [](C c) {
         return Tensors{
             dot(c[0], c[1], {c.list("left"), c.list("right"), c.list("left_batch"), c.list("right_batch")})};
       }},
      {"max_pool", [](C c) { return Tensors{pool(Op::MaxPool, c[0], sliding_axes(c))}; }},
      {"normalize", [](C c) { return standardize(c.options, c[0]); }},
      {"scatter",
       [](C c) {
         const std::optional<Op> combiner = c.options.at("adds") == true ? std::optional(Op::Add) : std::nullopt;
         return Tensors{scatter(c[0], c[1], c[2], {c.options.at("batch_axes"), combiner})};
       }},
      {"sum_pool", [](C c) { return Tensors{pool(Op::SumPool, c[0], sliding_axes(c))}; }},
      {"uniform", [](C c) { return Tensors{c.step.random_uniform(c.list("shape"))}; }},
      // A value, its gradient, and then the sources.
      {"vjp",
       [](C c) {
         const Tensor& gradient = c[1];
         return vjp({c[0]}, {gradient}, {c.operands.begin() + 2, c.operands.end()});
       }},
  };
  return functions;
}

}  // namespace

Tensors call_graph_function(StepTracer& step, std::string_view name, const Json& options, const Tensors& operands) {
  return reading_json([&] { return named(graph_functions(), name, "function")({step, options, operands}); });
}

Tensors standardize(const Json& options, const Tensor& x) {
  Origin origin = OriginScope::current();
  origin.is_batch_statistic = options.at("is_over_batch");
  const OriginScope scope(origin);
  const auto [value, average, variance] = normalize(x, options.at("axes").get<Axes>(), options.at("epsilon"));
  return {value, average, variance};
}

}  // namespace fulltilt
