#include "graph/shape_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "core/check.h"
#include "core/integers.h"

namespace fulltilt {
namespace {

constexpr int64_t max_rank = 16;
constexpr int64_t max_extent = std::numeric_limits<int32_t>::max();

class ShapeRule {
 public:
  ShapeRule(Op op, const std::vector<Tensor>& operands, const Attributes& attributes)
      : op_(op), operands_(operands), attributes_(attributes) {}

  std::vector<TensorType> checked_results() const {
    std::vector<TensorType> types = results();
    for (const TensorType& type : types) {
      require(std::ssize(type.shape) <= max_rank, "a tensor has at most 16 axes");
      if (!std::ranges::all_of(type.shape, [](int64_t n) { return n >= 1 && n <= max_extent; })) {
        refuse(fmt::format("the result would be {}, but an extent must be from 1 to 2^31 - 1", to_string(type.shape)));
      }
      element_count(type.shape);
    }
    return types;
  }

 private:
  std::vector<TensorType> results() const {
    const bool moves =
        (op_ >= Op::Broadcast && op_ <= Op::Gather) || op_ == Op::Barrier || op_ == Op::Loop || op_ == Op::AllGather;
    for (const Tensor& operand : operands_) {
      require(!is_half(operand.dtype()) || moves || op_ == Op::Convert || is_product(op_) || is_attention(op_),
              "bfloat16 and float16 can only be converted, moved or multiplied");
    }
    switch (op_) {
      case Op::Parameter: arity(0); return {get<ParameterSpec>().type};
      case Op::Scalar: arity(0); return {{get<ScalarSpec>().dtype, {}}};
      case Op::Constant: arity(0); return {get<Array>().type()};
      case Op::Iota: arity(0); return {{DType::int32, {get<int64_t>()}}};
      case Op::Convert: return {convert()};
      case Op::Bitcast: return {bitcast()};
      case Op::StopGradient: return {alike(1)};
      case Op::Negate:
      case Op::Abs:
      case Op::Sign: require(is(DType::float32) || is(DType::int32), "needs float32 or int32"); return {alike(1)};
      case FULLTILT_FLOAT_FUNCTION_OPS: floats(); return {alike(1)};
      case Op::Add:
      case Op::Subtract:
      case Op::Multiply:
      case Op::Divide:
      case Op::Maximum:
      case Op::Minimum: numbers(); return {alike(2)};
      case Op::Power:
      case Op::Remainder: floats(); return {alike(2)};
      case Op::And:
      case Op::Or:
      case Op::Xor: require(!is(DType::float32), "needs bool or integers"); return {alike(2)};
      case Op::MultiplyHigh:
      case Op::ShiftLeft:
      case Op::ShiftRight: require(is(DType::uint32), "needs uint32"); return {alike(2)};
      case FULLTILT_COMPARISON_OPS: return {{DType::boolean, alike(2).shape}};
      case Op::Select: return {select()};
      case Op::Broadcast: return {broadcast()};
      case Op::Reshape: return {reshape()};
      case Op::Transpose: return {transpose()};
      case Op::Reverse: axes_of(0, get<Axes>()); return {alike(1)};
      case Op::Slice: return {slice()};
      case Op::Pad: return {pad()};
      case Op::Concatenate: return {concatenate()};
      case Op::Gather: arity(2); return {gathered(get<int64_t>())};
      case Op::BatchGather: arity(2); return {gathered_by_batch(get<int64_t>())};
      case Op::ScatterAdd: return {scatter_add()};
      case Op::Scatter: return {scatter()};
      case Op::UpdateRow: return {update_row()};
      case Op::ArgSort: return {argsort()};
      case Op::ReduceSum:
      case Op::ReduceMax:
      case Op::ReduceMin: numbers(); return {reduced(get<Axes>())};
      case Op::Dot: return {dot()};
      case Op::Conv:
      case Op::ConvInputGrad:
      case Op::ConvKernelGrad: return {convolution()};
      case Op::MaxPool:
      case Op::MaxPoolGrad:
      case Op::SumPool:
      case Op::SumPoolGrad: return {pooling()};
      case Op::Normalize: return normalize();
      case Op::LogSoftmax:
      case Op::Softmax:
        floats();
        axes_of(0, {get<int64_t>()});
        return {alike(1)};
      case Op::CrossEntropy: return {cross_entropy()};
      case Op::GatherWithin: return {gather_within()};
      case Op::Attention:
      case Op::AttentionGrad: return attention();
      case Op::AllReduce: return all_reduce();
      case Op::AllGather: return {{alike(1).dtype, join({get<CollectiveSpec>().replicas}, shape(0))}};
      case Op::ReduceScatter: return {reduce_scatter()};
      case Op::Barrier: require(!operands_.empty(), "needs an operand"); return operand_types();
      case Op::Case: return branching();
      case Op::Scan: return scan();
      case Op::Loop: return loop();
    }
    fault("unknown primitive");
  }

  [[noreturn]] void refuse(std::string_view rule) const {
    std::vector<std::string> types;
    for (const TensorType& operand : operand_types()) types.push_back(to_string(operand));
    fail("{}({}): {}", name(op_), fmt::join(types, ", "), rule);
  }
  void require(bool holds, std::string_view rule) const {
    if (!holds) refuse(rule);
  }

  template <class T>
  const T& get() const {
    require(std::holds_alternative<T>(attributes_), "has the wrong kind of attributes");
    return std::get<T>(attributes_);
  }
  const TensorType& type(size_t i) const {
    require(i < operands_.size(), "has too few operands");
    return operands_[i].type();
  }
  const Shape& shape(size_t i) const { return type(i).shape; }
  int64_t rank(size_t i) const { return std::ssize(shape(i)); }
  bool is(DType dtype) const { return type(0).dtype == dtype; }
  std::vector<TensorType> operand_types() const {
    std::vector<TensorType> types;
    types.reserve(operands_.size());
    for (const Tensor& operand : operands_) types.push_back(operand.type());
    return types;
  }

  void arity(size_t count) const { require(operands_.size() == count, "has the wrong number of operands"); }
  void numbers() const { require(!is(DType::boolean), "needs numbers; cast bool first"); }
  void floats() const {
    for (const Tensor& operand : operands_) require(operand.dtype() == DType::float32, "needs float32; cast first");
  }
  const TensorType& alike(size_t count) const {
    arity(count);
    for (const Tensor& operand : operands_) {
      require(operand.dtype() == type(0).dtype, "the element types must be equal; cast one of them");
      require(operand.shape() == shape(0), "the shapes must be equal");
    }
    return type(0);
  }
  void distinct_axes(Axes axes, int64_t bound) const {
    std::ranges::sort(axes);
    require(axes.empty() || (axes.front() >= 0 && axes.back() < bound), "an axis is out of range");
    require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is given twice");
  }
  void axes_of(size_t i, const Axes& axes) const { distinct_axes(axes, rank(i)); }

  void factors() const {
    arity(2);
    require((is(DType::float32) || is_half(type(0).dtype)) && type(1).dtype == type(0).dtype,
            "needs float32; cast first");
  }

  TensorType convert() const {
    const auto [first, last] = std::minmax(get<DType>(), alike(1).dtype);
    require(!is_half(last) || first == DType::float32, "bfloat16 and float16 convert only to and from float32");
    return {get<DType>(), shape(0)};
  }

  TensorType bitcast() const {
    require(byte_size(alike(1).dtype) == 4 && byte_size(get<DType>()) == 4, "needs types of 32 bits");
    return {get<DType>(), shape(0)};
  }

  TensorType select() const {
    arity(3);
    require(is(DType::boolean), "the condition must be bool");
    require(type(1) == type(2) && shape(0) == shape(1), "the shapes, and both choices' types, must be equal");
    return type(1);
  }

  TensorType broadcast() const {
    arity(1);
    const auto& spec = get<BroadcastSpec>();
    distinct_axes(spec.axes, std::ssize(spec.shape));
    require(std::ranges::is_sorted(spec.axes), "the axes must ascend");
    if (pick(spec.shape, spec.axes) != shape(0)) refuse("does not broadcast to " + to_string(spec.shape));
    return {type(0).dtype, spec.shape};
  }

  TensorType reshape() const {
    arity(1);
    const auto& target = get<Shape>();
    if (element_count(target) != element_count(shape(0))) refuse("has another size than " + to_string(target));
    return {type(0).dtype, target};
  }

  TensorType transpose() const {
    arity(1);
    axes_of(0, get<Axes>());
    require(std::ssize(get<Axes>()) == rank(0), "the permutation must name every axis");
    return {type(0).dtype, pick(shape(0), get<Axes>())};
  }

  TensorType slice() const {
    arity(1);
    const auto& spec = get<SliceSpec>();
    require(std::ssize(spec.start) == rank(0) && std::ssize(spec.shape) == rank(0), "needs a range for every axis");
    for (int64_t i = 0; i < rank(0); ++i) {
      require(spec.start[i] >= 0 && spec.shape[i] <= shape(0)[i] - spec.start[i], "the range is out of bounds");
    }
    return {type(0).dtype, spec.shape};
  }

  TensorType pad() const {
    TensorType result = alike(1);
    const auto& spec = get<PadSpec>();
    require(std::ssize(spec.before) == rank(0) && std::ssize(spec.after) == rank(0), "needs widths for every axis");
    for (int64_t i = 0; i < rank(0); ++i) {
      const auto [least, most] = std::minmax(spec.before[i], spec.after[i]);
      require(least >= 0 && most <= max_extent, "a width is out of range");
      result.shape[i] += least + most;
    }
    return result;
  }

  TensorType concatenate() const {
    const int64_t axis = get<int64_t>();
    axes_of(0, {axis});
    TensorType result = type(0);
    for (size_t i = 1; i < operands_.size(); ++i) {
      require(rank(i) == rank(0), "the ranks must be equal");
      TensorType part = type(i);
      part.shape[axis] = result.shape[axis];
      require(part == result, "the parts may differ only along the joined axis");
      result.shape[axis] += shape(i)[axis];
    }
    return result;
  }

  TensorType gathered(int64_t axis) const {
    axes_of(0, {axis});
    require(type(1).dtype == DType::int32, "the indices must be int32");
    const Shape before(shape(0).begin(), shape(0).begin() + axis);
    const Shape after(shape(0).begin() + axis + 1, shape(0).end());
    return {type(0).dtype, join(join(before, shape(1)), after)};
  }

  TensorType gathered_by_batch(int64_t batch_axes) const {
    TensorType result = gathered(batch_axes);
    require(rank(1) >= batch_axes && std::equal(shape(0).begin(), shape(0).begin() + batch_axes, shape(1).begin()),
            "the indices must have the batch axes too");
    result.shape.erase(result.shape.begin(), result.shape.begin() + batch_axes);
    return result;
  }

  TensorType scatter() const {
    arity(3);
    const auto& [batch_axes, combiner] = get<ScatterSpec>();
    if (combiner) numbers();
    require(!combiner || contains(std::array{Op::Add, Op::Multiply, Op::Maximum, Op::Minimum}, *combiner),
            "has an unknown combiner");
    require(type(2) == gathered_by_batch(batch_axes), "the updates must have the type that gathering would give");
    return type(0);
  }

  TensorType argsort() const {
    TensorType result = alike(operands_.size());
    require(is(DType::int32) && rank(0) > 0 && get<int64_t>() <= shape(0).back(), "needs enough int32 keys");
    result.shape.back() = get<int64_t>();
    return result;
  }

  TensorType gather_within() const {
    arity(3);
    require(is(DType::float32) && rank(0) == 4, "needs float32 images of [batch, height, width, channels]");
    require(get<WarpSpec>().stretch >= 0, "the stretch must not be negative");
    const DType coordinates = type(1).dtype;
    require(type(2).dtype == coordinates && (coordinates == DType::float32 || coordinates == DType::int32),
            "the coordinates must be both float32 or both int32");
    require(rank(1) == 3 && rank(2) == 3 && shape(1)[0] == shape(0)[0] && shape(2)[0] == shape(0)[0],
            "needs rows and columns of coordinates for each example");
    Shape result = shape(0);
    for (const size_t axis : {1, 2}) {
      const auto [least, most] = std::minmax(shape(1)[axis], shape(2)[axis]);
      require(least == 1 || least == most, "the coordinates must broadcast to one shape");
      result[axis] = most;
    }
    return {DType::float32, result};
  }

  std::vector<TensorType> attention() const {
    const size_t mask = op_ == Op::Attention ? 3 : 4;
    arity(mask + (get<AttentionSpec>().dropout > 0 ? 2 : 1));
    for (size_t i = 0; i <= mask; ++i)
      require(rank(i) == 4 && shape(i)[0] == shape(0)[0], "needs four axes, the batch first");
    for (size_t i = 0; i < mask; ++i) {
      require(is(type(i).dtype) && (is(DType::float32) || is_half(type(0).dtype)), "needs floats of one type");
      require(shape(i)[2] == shape(0)[2], "the numbers of heads must be equal");
    }
    require(shape(1)[3] == shape(0)[3] && shape(2)[1] == shape(1)[1], "the keys must suit the queries and the values");
    const Shape scores{shape(0)[0], shape(0)[2], shape(0)[1], shape(1)[1]};
    const auto spreads = [](int64_t own, int64_t extent) { return own == 1 || own == extent; };
    require(type(mask).dtype == DType::boolean && std::ranges::equal(shape(mask), scores, spreads),
            "the mask must be bool, and broadcast to [batch, heads, queries, keys]");
    require(operands_.size() == mask + 1 || type(mask + 1) == TensorType{DType::uint32, {shape(0)[0], 4}},
            "dropout needs four words for each example");
    const Shape result{shape(0)[0], shape(0)[1], shape(0)[2], shape(2)[3]};
    if (op_ == Op::Attention) return {{DType::float32, result}};
    require(shape(3) == result, "the gradient must have the result's shape");
    return {{DType::float32, shape(0)}, {DType::float32, shape(1)}, {DType::float32, shape(2)}};
  }

  std::vector<TensorType> all_reduce() const {
    numbers();
    require(is_reduction(get<CollectiveSpec>().reduction), "needs a reduction");
    for (const Tensor& operand : operands_) require(is(operand.dtype()), "the element types must be equal");
    return operand_types();
  }

  TensorType reduce_scatter() const {
    floats();
    arity(1);
    require(rank(0) > 0 && shape(0)[0] == get<CollectiveSpec>().replicas, "needs a row for each replica");
    return {DType::float32, {shape(0).begin() + 1, shape(0).end()}};
  }

  TensorType scatter_add() const {
    arity(3);
    require(is(DType::float32), "needs float32");
    require(type(2) == gathered(get<int64_t>()), "the updates must have the type that gathering these indices gives");
    return type(0);
  }

  TensorType update_row() const {
    arity(3);
    require(rank(0) > 0 && type(1) == TensorType{DType::int32, {}}, "needs an array and a scalar int32 position");
    require(type(2) == TensorType{type(0).dtype, {shape(0).begin() + 1, shape(0).end()}}, "the row has another type");
    return type(0);
  }

  TensorType reduced(const Axes& axes) const {
    arity(1);
    axes_of(0, axes);
    require(std::ranges::is_sorted(axes), "the axes must ascend");
    return {type(0).dtype, pick(shape(0), other_axes(rank(0), axes))};
  }

  // A Dot gives float32 unless `is_rounded` is set. A convolution gives its operands' type, as cuDNN requires.
  TensorType dot() const {
    factors();
    const auto& spec = get<DotSpec>();
    const Axes lhs_used = join(spec.lhs_batch, spec.lhs_contracting);
    const Axes rhs_used = join(spec.rhs_batch, spec.rhs_contracting);
    axes_of(0, lhs_used);
    axes_of(1, rhs_used);
    const Shape batch = pick(shape(0), spec.lhs_batch);
    require(batch == pick(shape(1), spec.rhs_batch), "the batch extents must be equal");
    require(pick(shape(0), spec.lhs_contracting) == pick(shape(1), spec.rhs_contracting),
            "the contracted extents must be equal");
    return {spec.is_rounded ? type(0).dtype : DType::float32,
            join(join(batch, pick(shape(0), other_axes(rank(0), lhs_used))),
                 pick(shape(1), other_axes(rank(1), rhs_used)))};
  }

  const WindowSpec& window() const {
    const auto& spec = get<WindowSpec>();
    require(spec.input.size() == 4, "needs images of [batch, height, width, channels]");
    for (size_t i = 0; i < 2; ++i) {
      const WindowAxis& axis = spec.axes.at(i);
      require(std::min({axis.size, axis.stride, axis.dilation}) >= 1 &&
                  std::max({axis.size, axis.stride, axis.dilation}) <= max_extent,
              "sizes, strides and dilations must be positive");
      require(std::min(axis.pad_before, axis.pad_after) >= 0 && std::max(axis.pad_before, axis.pad_after) < axis.span(),
              "the padding must be narrower than the window");
      require(axis.span() <= spec.input[i + 1] + axis.pad_before + axis.pad_after,
              "the window is larger than the image");
    }
    return spec;
  }

  // Each of the three primitives takes two of (images, kernel, output), in that order, and gives the third.
  TensorType convolution() const {
    factors();
    const WindowSpec& spec = window();
    require(rank(1) == 4, "needs a kernel of [height, width, channels / groups, filters]");
    const int64_t filters = shape(1)[3];
    require(spec.groups >= 1 && spec.input[3] % spec.groups == 0 && filters % spec.groups == 0,
            "the groups must divide the channels and the filters");
    std::vector<Shape> roles{spec.input, spec.kernel(filters), spec.output(filters)};
    const int given = op_ == Op::Conv ? 2 : static_cast<int>(op_ == Op::ConvKernelGrad);
    const Shape result = roles[given];
    roles.erase(roles.begin() + given);
    if (roles[0] != shape(0) || roles[1] != shape(1)) {
      refuse(fmt::format("expected {} and {}", to_string(roles[0]), to_string(roles[1])));
    }
    return {type(0).dtype, result};
  }

  TensorType pooling() const {
    floats();
    const WindowSpec& spec = window();
    require(spec.groups == 1 && spec.axes[0].dilation == 1 && spec.axes[1].dilation == 1, "has no groups or dilation");
    const TensorType input{DType::float32, spec.input};
    const TensorType output{DType::float32, spec.output(spec.input[3])};
    const bool forward = op_ == Op::MaxPool || op_ == Op::SumPool;
    std::vector<TensorType> expected;
    if (op_ != Op::SumPoolGrad) expected.push_back(input);
    if (!forward) expected.push_back(output);
    require(operand_types() == expected, "the operands do not match the window");
    return forward ? output : input;
  }

  std::vector<TensorType> normalize() const {
    floats();
    const TensorType statistic = reduced(get<NormalizeSpec>().axes);
    return {type(0), statistic, statistic};
  }

  TensorType cross_entropy() const {
    floats();
    TensorType result = alike(2);
    require(rank(0) > 0, "needs an axis of classes");
    result.shape.pop_back();
    return result;
  }

  std::vector<TensorType> branching() const {
    const auto& branches = get<CaseSpec>().branches;
    require(!branches.empty(), "needs a branch");
    for (const auto& branch : branches) {
      arity(branch->parameters.size() + 1);
      require(carried_by(*branch) == carried_by(*branches[0]), "the branches must have the same results");
    }
    require(operands_.back().type() == TensorType{DType::int32, {}}, "the branch's number must be a scalar int32");
    return carried_by(*branches[0]);
  }

  std::vector<TensorType> loop() const {
    const Graph& body = *get<LoopSpec>().body;
    arity(body.parameters.size());
    std::vector<TensorType> carried = carried_by(body);
    require(operands_.back().type() == TensorType{DType::int32, {}}, "the trip count must be a scalar int32");
    require(!get<LoopSpec>().is_conditional || type(0) == TensorType{DType::boolean, {}},
            "the condition must be a scalar bool");
    return carried;
  }

  std::vector<TensorType> scan() const {
    const auto& spec = get<ScanSpec>();
    const Graph& body = *spec.body;
    arity(body.parameters.size());
    require(!body.results.empty() && std::ssize(body.results) >= spec.carried &&
                std::ssize(operands_) >= spec.carried + spec.sequences,
            "has too few operands or results");
    const auto stacked = [&](const Tensor& row) { return TensorType{row.dtype(), join({spec.length}, row.shape())}; };
    for (int64_t i = 0; i < std::ssize(operands_); ++i) {
      const bool is_sequence = i >= spec.carried && i < spec.carried + spec.sequences;
      require(type(i) == (is_sequence ? stacked(body.parameters[i]) : body.parameters[i].type()),
              "the body's parameters must suit the operands");
    }
    std::vector<TensorType> types;
    for (int64_t i = 0; i < std::ssize(body.results); ++i) {
      require(i >= spec.carried || body.results[i].type() == type(i), "a carried value must keep its type");
      types.push_back(i < spec.carried ? type(i) : stacked(body.results[i]));
    }
    return types;
  }

  std::vector<TensorType> carried_by(const Graph& body) const {
    require(body.results.size() < operands_.size() && !body.results.empty(), "needs carried values and a trip count");
    for (size_t i = 0; i < body.parameters.size(); ++i) {
      require(body.parameters[i].type() == type(i), "the body's parameters must have the operands' types");
      require(i >= body.results.size() || body.results[i].type() == type(i), "a carried value must keep its type");
    }
    std::vector<TensorType> carried = operand_types();
    carried.resize(body.results.size());
    return carried;
  }

  Op op_;
  const std::vector<Tensor>& operands_;
  const Attributes& attributes_;
};

}  // namespace

std::vector<TensorType> result_types(Op op, const std::vector<Tensor>& operands, const Attributes& attributes) {
  return ShapeRule(op, operands, attributes).checked_results();
}

}  // namespace fulltilt
