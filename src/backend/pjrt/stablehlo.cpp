#include "backend/pjrt/stablehlo.h"

#include "backend/pjrt/attention_ops.h"
#include "backend/pjrt/indexing_ops.h"
#include "backend/pjrt/lowering.h"
#include "backend/pjrt/segmented_loop.h"
#include "backend/pjrt/window_ops.h"
#include "backend/pjrt/xla_flags.h"
#include "core/dump.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/scalars.h"

namespace fulltilt::pjrt {
namespace {

const TensorType one_integer{DType::int32, {}};

std::vector<TensorType> types_of(const Values& values) {
  std::vector<TensorType> types(values.size());
  std::ranges::transform(values, types.begin(), &Value::type);
  return types;
}

Values emit_graph(ModuleBuilder& hlo, const Graph& graph, const Values& arguments);

class NodeEmitter {
 public:
  NodeEmitter(ModuleBuilder& hlo, const Node& node, Values operands)
      : hlo_(hlo), node_(node), type_(node.types[0]), x_(std::move(operands)) {}

  Values emit() const {
    switch (node_.op) {
      case Op::Scalar: return {hlo_.filled(type_, node_.get<ScalarSpec>().value)};
      case Op::Constant: return constant_of(node_.get<Array>());
      case Op::Iota: return plain("iota", "iota_dimension = 0 : i64");
      case Op::Convert: return plain("convert");
      case Op::Bitcast: return plain("bitcast_convert");
      case Op::StopGradient: return x_;
      case Op::Negate: return plain("negate");
      case Op::Abs: return plain("abs");
      case Op::Sign: return plain("sign");
      case Op::Floor: return plain("floor");
      case Op::Sqrt: return plain("sqrt");
      case Op::Rsqrt: return plain("rsqrt");
      case Op::Exp: return plain("exponential");
      case Op::Expm1: return plain("exponential_minus_one");
      case Op::Log: return plain("log");
      case Op::Log1p: return plain("log_plus_one");
      case Op::Sin: return plain("sine");
      case Op::Cos: return plain("cosine");
      case Op::Tanh: return plain("tanh");
      case Op::Erf: return plain("chlo.erf");
      case Op::Logistic: return hlo_.target().platform == Platform::cuda ? plain("logistic") : Values{logistic()};
      case Op::Relu: return {hlo_.emit("maximum", {x_[0], hlo_.filled(type_, 0)}, type_)};
      case Op::Add: return plain("add");
      case Op::Subtract: return plain("subtract");
      case Op::Multiply: return plain("multiply");
      case Op::Divide: return plain("divide");
      case Op::Maximum: return plain("maximum");
      case Op::Minimum: return plain("minimum");
      case Op::Power: return plain("power");
      case Op::Remainder: return plain("remainder");
      case Op::MultiplyHigh: return {multiply_high()};
      case Op::And: return plain("and");
      case Op::Or: return plain("or");
      case Op::Xor: return plain("xor");
      case Op::ShiftLeft: return plain("shift_left");
      case Op::ShiftRight: return plain("shift_right_logical");
      case Op::Equal: return {hlo_.compare("EQ", x_[0], x_[1])};
      case Op::NotEqual: return {hlo_.compare("NE", x_[0], x_[1])};
      case Op::Less: return {hlo_.compare("LT", x_[0], x_[1])};
      case Op::LessEqual: return {hlo_.compare("LE", x_[0], x_[1])};
      case Op::Select: return plain("select");
      case Op::Broadcast:
        return plain("broadcast_in_dim", "broadcast_dimensions = " + array_text(node_.get<BroadcastSpec>().axes));
      case Op::Reshape: return plain("reshape");
      case Op::Transpose: return {hlo_.transpose(x_[0], node_.get<Axes>())};
      case Op::Reverse: return {hlo_.reverse(x_[0], node_.get<Axes>())};
      case Op::Slice: return {hlo_.slice(x_[0], node_.get<SliceSpec>().start, type_.shape)};
      case Op::Pad: return {pad(node_.get<PadSpec>())};
      case Op::Concatenate: return plain("concatenate", fmt::format("dimension = {} : i64", node_.get<int64_t>()));
      case Op::Gather:
      case Op::BatchGather:
      case Op::ScatterAdd:
      case Op::Scatter:
      case Op::UpdateRow:
      case Op::ArgSort: return {emit_indexing_op(hlo_, node_, x_)};
      case Op::ReduceSum:
      case Op::ReduceMax:
      case Op::ReduceMin: return {reduce()};
      case Op::Dot: return {hlo_.dot(x_[0], x_[1], node_.get<DotSpec>(), type_.shape)};
      case Op::Conv:
      case Op::ConvInputGrad:
      case Op::ConvKernelGrad:
      case Op::MaxPool:
      case Op::MaxPoolGrad:
      case Op::SumPool:
      case Op::SumPoolGrad: return {emit_window_op(hlo_, node_, x_)};
      case Op::Attention:
      case Op::AttentionGrad: return emit_attention(hlo_, node_, x_);
      case Op::AllReduce: return all_reduce(node_.get<CollectiveSpec>().reduction);
      case Op::AllGather: return {all_gather()};
      case Op::ReduceScatter: return {reduce_scatter()};
      case Op::Barrier: return hlo_.emit_all("optimization_barrier", x_, node_.types);
      case Op::Case: return branching();
      case Op::Loop: return loop(node_.get<LoopSpec>());
      case Op::Parameter:
      case Op::Scan:
      case Op::Normalize:
      case Op::LogSoftmax:
      case Op::Softmax:
      case Op::CrossEntropy:
      case Op::GatherWithin: break;
    }
    fault(fmt::format("{} reached StableHLO unexpanded", name(node_.op)));
  }

 private:
  Values constant_of(const Array& array) const {
    const Value value = hlo_.constant(array);
    // XLA can take a constant of mixed signs for one with no negative element, and then folds `x < 0` to false.
    const bool has_negatives = array.dtype() == DType::int32 && std::ranges::min(array.values<int32_t>()) < 0;
    return has_negatives ? hlo_.emit_all("optimization_barrier", {value}, node_.types) : Values{value};
  }

  Values plain(std::string_view op, std::string_view attributes = {}) const {
    return {hlo_.emit(op, x_, type_, attributes)};
  }

  /// A TPU's own logistic is a coarse approximation.
  Value logistic() const {
    const Value one = hlo_.filled(type_, 1);
    const Value odds_against = hlo_.emit("exponential", {hlo_.emit("negate", x_, type_)}, type_);
    return hlo_.emit("divide", {one, hlo_.emit("add", {one, odds_against}, type_)}, type_);
  }

  Value pad(const PadSpec& spec) const {
    return hlo_.pad(x_[0], spec.value, spec.before, spec.after, Shape(spec.before.size(), 0));
  }

  /// From the four products of 16-bit halves, since a TPU has no wider integers.
  Value multiply_high() const {
    const auto of = [&](std::string_view op, const Value& a, const Value& b) { return hlo_.emit(op, {a, b}, type_); };
    const auto high = [&](const Value& x) { return of("shift_right_logical", x, hlo_.filled(type_, 16)); };
    const auto low = [&](const Value& x) { return of("and", x, hlo_.filled(type_, 0xffff)); };
    const Value first =
        of("add", of("multiply", high(x_[0]), low(x_[1])), high(of("multiply", low(x_[0]), low(x_[1]))));
    const Value second = of("add", of("multiply", low(x_[0]), high(x_[1])), low(first));
    return of("add", of("add", of("multiply", high(x_[0]), high(x_[1])), high(first)), high(second));
  }

  ModuleBuilder::Region folding(Op reduction) const { return hlo_.combining(name(combiner(reduction)), type_.dtype); }

  Value reduce() const {
    const Value identity = hlo_.filled({type_.dtype, {}}, reduction_identity(node_.op, type_.dtype));
    return hlo_.emit("reduce", {x_[0], identity}, type_, "dimensions = " + array_text(node_.get<Axes>()),
                     {folding(node_.op)});
  }

  std::string all_replicas() const {
    const int64_t count = node_.get<CollectiveSpec>().replicas;
    return fmt::format("replica_groups = dense<[{}]> : tensor<1x{}xi64>", to_string(axis_range(count)), count);
  }

  Values all_reduce(Op reduction) const {
    const auto of = [&](const Values& operands, const std::vector<TensorType>& types) {
      return hlo_.emit_all("all_reduce", operands, types, all_replicas(), {folding(reduction)});
    };
    if (!hlo_.target().is_accelerator()) return of(x_, node_.types);
    // The GPU's compiler aborts at an all_reduce of several operands inside a loop. It combines single all_reduces by
    // itself, as the TPU's compiler does.
    Values results;
    for (const Value& x : x_) results.push_back(of({x}, {x.type})[0]);
    return results;
  }

  Value all_gather() const {
    return hlo_.emit("all_gather", {hlo_.reshape(x_[0], join({1}, x_[0].type.shape))}, type_,
                     "all_gather_dim = 0 : i64, " + all_replicas());
  }

  Value reduce_scatter() const {
    const Value row = hlo_.emit("reduce_scatter", x_, {type_.dtype, join({1}, type_.shape)},
                                "scatter_dimension = 0 : i64, " + all_replicas(), {folding(Op::ReduceSum)});
    return hlo_.reshape(row, type_.shape);
  }

  Values branching() const {
    std::vector<ModuleBuilder::Region> regions;
    for (const auto& branch : node_.subgraphs()) {
      regions.push_back(
          {{}, [&](const Values& /*none*/) { return emit_graph(hlo_, *branch, {x_.begin(), x_.end() - 1}); }});
    }
    return hlo_.emit_all("case", {x_.back()}, node_.types, {}, regions);
  }

  /// The iteration's number is carried last. The fixed operands and the trip count are used from outside the regions.
  Values loop(const LoopSpec& spec) const {
    const auto first_fixed = x_.begin() + std::ssize(node_.types);
    const Values start = join({x_.begin(), first_fixed}, Values{hlo_.filled(one_integer, 0)});
    const auto goes_on = [&](const Values& carried) {
      const Value has_trips = hlo_.compare("LT", carried.back(), x_.back());
      return Values{spec.is_conditional ? hlo_.emit("and", {has_trips, carried[0]}, has_trips.type) : has_trips};
    };
    const auto step = [&](const Values& carried) {
      Values arguments = carried;
      arguments.insert(arguments.end() - 1, first_fixed, x_.end() - 1);
      const Values next = emit_graph(hlo_, *spec.body, arguments);
      return join(next, {hlo_.emit("add", {carried.back(), hlo_.filled(one_integer, 1)}, one_integer)});
    };
    // XLA would inline a loop of one trip, and then fuse its body differently from that of a longer loop.
    const std::string_view attributes =
        uniform_value(node_.operands.back()) == 1
            ? R"(mhlo.frontend_attributes = {"skip-simplify-while-loops_trip-count-one" = "true"})"
            : "";
    Values results = hlo_.emit_all("while", start, types_of(start), attributes,
                                   {{types_of(start), goes_on}, {types_of(start), step}});
    results.pop_back();
    return results;
  }

  ModuleBuilder& hlo_;
  const Node& node_;
  const TensorType& type_;
  Values x_;
};

Values emit_graph(ModuleBuilder& hlo, const Graph& graph, const Values& arguments) {
  TensorMap<Value> values;
  const auto values_of = [&](const std::vector<Tensor>& tensors) {
    Values found(tensors.size());
    std::ranges::transform(tensors, found.begin(), [&](const Tensor& tensor) { return values.at(tensor); });
    return found;
  };
  for (size_t i = 0; i < arguments.size(); ++i) values.emplace(graph.parameters[i], arguments[i]);
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::Parameter) continue;
    hlo.set_layer(node->origin.layer);
    const Values results = NodeEmitter(hlo, *node, values_of(node->operands)).emit();
    for (int i = 0; i < std::ssize(results); ++i) values.emplace(node->result(i), results[i]);
  }
  return values_of(graph.results);
}

}  // namespace

Module to_stablehlo(const Program& program, const Target& target) {
  if (const std::optional<SegmentedLoop> loop = in_segments(program, target))
    return to_stablehlo(loop->branches.back()[0].program, target);
  const Graph graph = lower(program.graph, target);
  std::vector<TensorType> types(graph.parameters.size());
  std::ranges::transform(graph.parameters, types.begin(), &Tensor::type);
  ModuleBuilder hlo(target);
  std::string text =
      hlo.module({types, [&](const Values& arguments) { return emit_graph(hlo, graph, arguments); }}, program.donated);
  dump("stablehlo.mlir", [&] { return text; });
  return {std::move(text), xla_flags_for(program.graph, target), types.size()};
}

}  // namespace fulltilt::pjrt
