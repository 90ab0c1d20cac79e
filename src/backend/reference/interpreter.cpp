#include "backend/reference/interpreter.h"

#include <algorithm>
#include <cmath>

#include "backend/reference/elements.h"
#include "backend/reference/indexing_kernels.h"
#include "backend/reference/window_kernels.h"
#include "core/check.h"
#include "core/half.h"
#include "graph/attention.h"
#include "graph/primitives.h"
#include "graph/scalars.h"

namespace fulltilt::reference {
namespace {

using Values = std::vector<Value>;

Value elementwise(const Node& node, const Values& x) {
  Value result(node.types[0]);
  const Value& second = x[std::min<size_t>(1, x.size() - 1)];
  for (int64_t i = 0; i < result.size(); ++i) {
    result[i] = apply_to_elements(node.op, x[0].type().dtype, result.type().dtype, x[0][i], second[i], x.back()[i]);
  }
  return result;
}

/// The element that a primitive which only moves elements puts at `index`.
double moved_element(const Node& node, const Values& operands, Shape index) {
  const Value& x = operands[0];
  switch (node.op) {
    case Op::Broadcast: return x.at(pick(index, node.get<BroadcastSpec>().axes));
    case Op::Transpose: return x.at(pick(index, inverse_permutation(node.get<Axes>())));
    case Op::Reverse:
      for (const int64_t axis : node.get<Axes>()) index[axis] = x.shape()[axis] - 1 - index[axis];
      return x.at(index);
    case Op::Slice:
      for (size_t i = 0; i < index.size(); ++i) index[i] += node.get<SliceSpec>().start[i];
      return x.at(index);
    case Op::Pad:
      for (size_t i = 0; i < index.size(); ++i) {
        index[i] -= node.get<PadSpec>().before[i];
        if (index[i] < 0 || index[i] >= x.shape()[i]) return node.get<PadSpec>().value;
      }
      return x.at(index);
    case Op::Concatenate:
      for (const Value& part : operands) {
        const int64_t axis = node.get<int64_t>();
        if (index[axis] < part.shape()[axis]) return part.at(index);
        index[axis] -= part.shape()[axis];
      }
      [[fallthrough]];
    default: fault("no element to move");
  }
}

Value reshaped(const Value& x, const TensorType& type) {
  Value result(type);
  for (int64_t i = 0; i < x.size(); ++i) result[i] = x[i];
  return result;
}

Value gather_within(const Node& node, const Values& x) {
  const Value& images = x[0];
  return generate(node.types[0], [&](const Shape& index) {
    const auto coordinate = [&](int64_t axis) {
      const Shape& shape = x[axis].shape();
      // `fmax` also turns NaN into 0.
      const double given = std::fmax(x[axis].at({index[0], index[1] % shape[1], index[2] % shape[2]}), 0);
      return std::min(given, static_cast<double>(images.shape()[axis] - 1));
    };
    const double row = coordinate(1);
    const double column = coordinate(2);
    const auto at = [&](double y, double z) {
      return images.at({index[0], static_cast<int64_t>(y), static_cast<int64_t>(z), index[3]});
    };
    const auto along = [&](double y) {
      return std::lerp(at(y, std::floor(column)), at(y, std::ceil(column)), column - std::floor(column));
    };
    return std::lerp(along(std::floor(row)), along(std::ceil(row)), row - std::floor(row));
  });
}

Value reduce(Op op, const Value& x, const Axes& axes) {
  const DType dtype = x.type().dtype;
  const Axes kept = other_axes(std::ssize(x.shape()), axes);
  Value result({dtype, pick(x.shape(), kept)}, reduction_identity(op, dtype));
  for_each_index(x.shape(), [&](const Shape& index) {
    double& total = result.at(pick(index, kept));
    total = apply_to_elements(combiner(op), dtype, dtype, total, x.at(index));
  });
  return result;
}

/// The positions in `x` of all indices that are zero outside `axes`, in the row-major order of `axes`.
std::vector<int64_t> offsets(const Value& x, const Axes& axes) {
  const Shape strides = pick(row_major_strides(x.shape()), axes);
  std::vector<int64_t> all;
  for_each_index(pick(x.shape(), axes), [&](const Shape& index) {
    all.push_back(std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0}));
  });
  return all;
}

std::vector<int64_t> offsets_of_others(const Value& x, const Axes& axes) {
  return offsets(x, other_axes(std::ssize(x.shape()), axes));
}

Value dot(const Node& node, const Value& a, const Value& b) {
  const auto& spec = node.get<DotSpec>();
  const auto a_batch = offsets(a, spec.lhs_batch);
  const auto b_batch = offsets(b, spec.rhs_batch);
  const auto a_depth = offsets(a, spec.lhs_contracting);
  const auto b_depth = offsets(b, spec.rhs_contracting);
  const auto rows = offsets_of_others(a, join(spec.lhs_batch, spec.lhs_contracting));
  const auto columns = offsets_of_others(b, join(spec.rhs_batch, spec.rhs_contracting));
  Value result(node.types[0]);
  int64_t position = 0;
  for (size_t batch = 0; batch < a_batch.size(); ++batch) {
    for (const int64_t row : rows) {
      for (const int64_t column : columns) {
        double& total = result[position++];
        for (size_t k = 0; k < a_depth.size(); ++k) {
          total += a[a_batch[batch] + row + a_depth[k]] * b[b_batch[batch] + column + b_depth[k]];
        }
      }
    }
  }
  return result;
}

Values normalize(const Node& node, const Value& x) {
  const auto& spec = node.get<NormalizeSpec>();
  const auto members = offsets(x, spec.axes);
  const auto count = static_cast<double>(members.size());
  Value value(node.types[0]);
  Value mean(node.types[1]);
  Value variance(node.types[2]);
  int64_t group = 0;
  for (const int64_t start : offsets_of_others(x, spec.axes)) {
    for (const int64_t i : members) mean[group] += x[start + i] / count;
    for (const int64_t i : members) variance[group] += std::pow(x[start + i] - mean[group], 2) / count;
    for (const int64_t i : members) {
      value[start + i] = (x[start + i] - mean[group]) / std::sqrt(variance[group] + spec.epsilon);
    }
    ++group;
  }
  return {value, mean, variance};
}

Value log_softmax(const Value& x, int64_t axis) {
  const auto members = offsets(x, {axis});
  Value result(x.type());
  for (const int64_t start : offsets_of_others(x, {axis})) {
    double largest = x[start];
    double total = 0;
    for (const int64_t i : members) largest = std::max(largest, x[start + i]);
    for (const int64_t i : members) total += std::exp(x[start + i] - largest);
    for (const int64_t i : members) result[start + i] = x[start + i] - largest - std::log(total);
  }
  return result;
}

Value softmax(const Value& x, int64_t axis) {
  Value result = log_softmax(x, axis);
  for (int64_t i = 0; i < result.size(); ++i) result[i] = std::exp(result[i]);
  return result;
}

Value cross_entropy(const Value& logits, const Value& targets) {
  const int64_t axis = std::ssize(logits.shape()) - 1;
  Value terms = log_softmax(logits, axis);
  for (int64_t i = 0; i < terms.size(); ++i) terms[i] = targets[i] == 0 ? 0 : -targets[i] * terms[i];
  return reduce(Op::ReduceSum, terms, {axis});
}

Value in_own_precision(Value x) {
  for (int64_t i = 0; is_half(x.type().dtype) && i < x.size(); ++i) x[i] = rounded_to(x.type().dtype, x[i]);
  return x;
}

Values all_reduce(const Node& node, const Values& operands, Exchange& exchange) {
  Values results;
  for (const Value& x : operands) {
    Array values = x.array();
    exchange.reduce(values.mutable_bytes(), values.dtype(), node.get<CollectiveSpec>().reduction);
    results.emplace_back(values);
  }
  return results;
}

Value all_gather(const Node& node, const Value& x, Exchange& exchange) {
  const auto retyped = [](const Value& value, DType dtype) {
    return generate({dtype, value.shape()}, [&](const Shape& index) { return value.at(index); });
  };
  // No array holds 16 bits.
  const DType carrier = is_half(x.type().dtype) ? DType::float32 : x.type().dtype;
  Array all(TensorType{carrier, node.types[0].shape});
  exchange.gather(retyped(x, carrier).array().bytes(), all.mutable_bytes());
  return retyped(Value(all), x.type().dtype);
}

Value reduce_scatter(const Node& node, const Values& x, Exchange& exchange) {
  const Array sums = all_reduce(node, x, exchange)[0].array();
  return Value(sums.row_range(exchange.replicas().first, 1).reshaped(node.types[0].shape));
}

Values loop(const LoopSpec& spec, Values operands, Exchange& exchange) {
  const Graph& body = *spec.body;
  const auto trips = static_cast<int64_t>(operands.back()[0]);
  for (int64_t i = 0; i < trips && (!spec.is_conditional || operands[0][0] != 0); ++i) {
    operands.back() = Value({DType::int32, {}}, static_cast<double>(i));
    std::ranges::copy(interpret(body, operands, exchange), operands.begin());
  }
  return {operands.begin(), operands.begin() + std::ssize(body.results)};
}

Values scan_rows(const Node& node, const Values& operands, Exchange& exchange) {
  const auto& spec = node.get<ScanSpec>();
  Values arguments = operands;
  Values results(node.types.begin(), node.types.end());
  for (int64_t step = 0; step < spec.length; ++step) {
    const int64_t row = spec.is_reversed ? spec.length - 1 - step : step;
    for (int64_t i = spec.carried; i < spec.carried + spec.sequences; ++i) {
      Value& own = arguments[i] = Value(spec.body->parameters[i].type());
      for (int64_t j = 0; j < own.size(); ++j) own[j] = operands[i][(row * own.size()) + j];
    }
    const Values next = interpret(*spec.body, arguments, exchange);
    for (int64_t i = 0; i < spec.carried; ++i) results[i] = arguments[i] = next[i];
    for (size_t i = spec.carried; i < next.size(); ++i) {
      for (int64_t j = 0; j < next[i].size(); ++j) results[i][(row * next[i].size()) + j] = next[i][j];
    }
  }
  return results;
}

Values branch(const CaseSpec& spec, const Values& operands, Exchange& exchange) {
  const auto number = static_cast<size_t>(static_cast<int64_t>(operands.back()[0]));
  return interpret(*spec.branches[std::min(number, spec.branches.size() - 1)], {operands.begin(), operands.end() - 1},
                   exchange);
}

Values attend(const Node& node, const Values& x, Exchange& exchange) {
  Graph spelt;
  for (const Tensor& operand : node.operands) spelt.parameters.push_back(parameter(operand.type()));
  spelt.results = decompose_attention(node.op, spelt.parameters, node.get<AttentionSpec>());
  return interpret(spelt, x, exchange);
}

Values evaluate(const Node& node, const Values& x, Exchange& exchange) {
  const TensorType& type = node.types[0];
  switch (node.op) {
    case Op::Parameter: fault("a parameter has no value");
    case Op::Scalar: return {Value(type, node.get<ScalarSpec>().value)};
    case Op::Constant: return {Value(node.get<Array>())};
    case Op::Iota: return {generate(type, [](const Shape& index) { return static_cast<double>(index[0]); })};
    case FULLTILT_ELEMENTWISE_OPS: return {elementwise(node, x)};
    case Op::Broadcast:
    case Op::Transpose:
    case Op::Reverse:
    case Op::Slice:
    case Op::Pad:
    case Op::Concatenate: return {generate(type, [&](const Shape& index) { return moved_element(node, x, index); })};
    case Op::Reshape: return {reshaped(x[0], type)};
    case Op::Gather:
    case Op::BatchGather: return {gather(node, x[0], x[1])};
    case Op::ScatterAdd:
    case Op::Scatter:
    case Op::UpdateRow: return {scatter(node, x[0], x[1], x[2])};
    case Op::ArgSort: return {sorted_positions(node, x)};
    case Op::ReduceSum:
    case Op::ReduceMax:
    case Op::ReduceMin: return {reduce(node.op, x[0], node.get<Axes>())};
    case Op::Dot: return {dot(node, x[0], x[1])};
    case Op::Conv:
    case Op::ConvInputGrad:
    case Op::ConvKernelGrad: return {in_own_precision(convolution(node, x))};
    case Op::MaxPool:
    case Op::MaxPoolGrad:
    case Op::SumPool:
    case Op::SumPoolGrad: return {pooling(node, x)};
    case Op::Normalize: return normalize(node, x[0]);
    case Op::LogSoftmax: return {log_softmax(x[0], node.get<int64_t>())};
    case Op::Softmax: return {softmax(x[0], node.get<int64_t>())};
    case Op::CrossEntropy: return {cross_entropy(x[0], x[1])};
    case Op::GatherWithin: return {gather_within(node, x)};
    case Op::Attention:
    case Op::AttentionGrad: return attend(node, x, exchange);
    case Op::AllReduce: return all_reduce(node, x, exchange);
    case Op::AllGather: return {all_gather(node, x[0], exchange)};
    case Op::ReduceScatter: return {reduce_scatter(node, x, exchange)};
    case Op::Barrier: return x;
    case Op::Case: return branch(node.get<CaseSpec>(), x, exchange);
    case Op::Scan: return scan_rows(node, x, exchange);
    case Op::Loop: return loop(node.get<LoopSpec>(), x, exchange);
  }
  fault("unknown primitive");
}

}  // namespace

std::vector<Value> interpret(const Graph& graph, const std::vector<Value>& arguments, Exchange& exchange) {
  TensorMap<Value> values;
  const auto values_of = [&](const std::vector<Tensor>& tensors) {
    Values found;
    for (const Tensor& tensor : tensors) found.push_back(values.at(tensor));
    return found;
  };
  for (size_t i = 0; i < arguments.size(); ++i) values.emplace(graph.parameters.at(i), arguments[i]);
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::Parameter) continue;
    const Values results = evaluate(*node, values_of(node->operands), exchange);
    for (const Tensor& result : node->results()) values.emplace(result, results.at(result.index()));
  }
  return values_of(graph.results);
}

}  // namespace fulltilt::reference
