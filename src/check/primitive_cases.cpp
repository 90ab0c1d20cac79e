#include "check/primitive_cases.h"

#include <fmt/core.h>

#include "core/integers.h"
#include "core/random.h"
#include "graph/attention.h"
#include "graph/control_flow.h"
#include "graph/primitives.h"
#include "graph/random.h"
#include "graph/spatial.h"
#include "graph/warp.h"

namespace fulltilt {
namespace {

using Input = PrimitiveCase::Input;
using X = const Tensors&;

Input floats(Shape shape, double low = -2, double high = 2) { return {{DType::float32, std::move(shape)}, low, high}; }
Input ints(Shape shape, double low = -50, double high = 50) { return {{DType::int32, std::move(shape)}, low, high}; }
Input words(Shape shape, double high = UINT32_MAX) { return {{DType::uint32, std::move(shape)}, 0, high}; }
Input bytes(Shape shape) { return {{DType::uint8, std::move(shape)}, 0, 255}; }
Input truths(Shape shape) { return {{DType::boolean, std::move(shape)}, 0, 1}; }

template <class T>
Array random_array(const Input& input, Random& random) {
  Array array(input.type);
  for (T& value : array.mutable_values<T>()) {
    const double u = random.uniform();
    value = static_cast<T>(std::is_same_v<T, float> ? input.low + (u * (input.high - input.low))
                                                    : std::floor(input.low + (u * (input.high - input.low + 1))));
  }
  return array;
}

Array random_array(const Input& input, Random& random) {
  switch (input.type.dtype) {
    case DType::boolean: return random_array<bool>(input, random);
    case DType::uint8: return random_array<uint8_t>(input, random);
    case DType::int32: return random_array<int32_t>(input, random);
    case DType::uint32: return random_array<uint32_t>(input, random);
    case DType::float32:
    case DType::bfloat16:
    case DType::float16: break;
  }
  return random_array<float>(input, random);
}

class Table {
 public:
  Table() {
    add_float_functions();
    add_arithmetic();
    add_integers();
    add_movement();
    add_indexing();
    add_reductions();
    add_products();
    add_convolutions();
    add_pooling();
    add_composites();
    add_bfloat16();
    add_control();
    add_scans();
  }

  std::vector<PrimitiveCase> cases;

 private:
  void add(const std::string& name, std::vector<Input> inputs, PrimitiveCase::Build build) {
    std::string full = name;
    for (const Input& input : inputs) full += " " + to_string(input.type);
    cases.push_back({full, std::move(inputs), std::move(build)});
  }
  void add(const std::string& name, std::vector<Input> inputs, const std::function<Tensor(X)>& build) {
    add(name, std::move(inputs), [build](X x) { return Tensors{build(x)}; });
  }

  void add_float_functions() {
    const auto unary = [&](Op op, double low, double high) {
      add(fmt::format("{} from {}", name(op), low), {floats({7, 19}, low, high)}, [op](X x) { return apply(op, x); });
    };
    for (const Op op : {Op::Negate, Op::Abs, Op::Sign, Op::Floor, Op::Relu, Op::Exp, Op::Expm1, Op::Sin, Op::Cos,
                        Op::Tanh, Op::Erf, Op::Logistic}) {
      unary(op, -4, 4);
    }
    for (const Op op : {Op::Expm1, Op::Log1p, Op::Tanh, Op::Erf}) unary(op, -1e-3, 1e-3);
    for (const Op op : {Op::Tanh, Op::Erf, Op::Logistic}) unary(op, -60, 60);
    for (const Op op : {Op::Sqrt, Op::Rsqrt, Op::Log, Op::Log1p}) unary(op, 0.05, 30);
  }

  void add_arithmetic() {
    for (const Op op : {Op::Add, Op::Subtract, Op::Multiply, Op::Divide, Op::Maximum, Op::Minimum, Op::Power}) {
      add(std::string(name(op)), {floats({3, 1, 21}, 0.2, 3), floats({5, 1}, 0.2, 3)},
          [op](X x) { return binary(op, x[0], x[1]); });
    }
    add("power of negatives", {floats({33}, -3, -0.5)}, [](X x) { return power(x[0], 3) + power(x[0], 2); });
    add("remainder", {floats({3, 21}, -9, 9), floats({21}, 2, 3)},
        [](X x) { return binary(Op::Remainder, x[0], x[1]); });
    add("scalars", {floats({}), floats({})}, [](X x) { return (x[0] * x[1]) + exp(x[0]); });
    add("long rows", {floats({3, 1031}), floats({1031})}, [](X x) { return tanh((x[0] * x[1]) + 1); });
    add("select", {truths({5, 17}), floats({5, 17}), floats({17})}, [](X x) { return where(x[0], x[1], x[2]); });
    add("constant", {floats({2, 3})}, [](X x) { return x[0] * constant(Array({3}, std::vector{1.5F, -2.0F, 0.25F})); });
    add("constant of mixed signs", {floats({3})},
        [](X x) { return where(less(constant(Array({3}, std::vector{3, -2, 0})), 0), x[0], 0); });
    add("infinities and NaN", {ints({40}, -1, 1), ints({40}, -1, 1)}, [](X x) {
      const Tensor a = cast(x[0], DType::float32) / cast(x[1], DType::float32);
      return Tensors{a,
                     relu(a),
                     exp(a),
                     log(a),
                     tanh(a),
                     maximum(a, 0),
                     minimum(1, a),
                     equal(a, a),
                     not_equal(a, a),
                     less(a, 0),
                     cast(a, DType::int32)};
    });
  }

  void add_integers() {
    const auto compared = [](X x) {
      return Tensors{equal(x[0], x[1]), not_equal(x[0], x[1]), less(x[0], x[1]), less_equal(x[0], x[1])};
    };
    const auto bitwise = [](X x) { return Tensors{x[0] & x[1], x[0] | x[1], x[0] ^ x[1]}; };
    const auto arithmetic = [](X x) {
      return Tensors{x[0] + x[1], x[0] - x[1], x[0] * x[1], x[0] / maximum(x[1], 1), minimum(x[0], x[1])};
    };
    for (const Input& input :
         {ints({3, 23}, -4, 4), words({3, 23}), bytes({3, 23}), truths({3, 23}), floats({3, 23}, -300, 300)}) {
      add("compare", {input, input}, compared);
      if (input.type.dtype != DType::float32) add("bitwise", {input, input}, bitwise);
      if (input.type.dtype != DType::float32 && input.type.dtype != DType::boolean)
        add("arithmetic", {input, input}, arithmetic);
      add("convert", {input}, [](X x) {
        using enum DType;
        return Tensors{cast(x[0], boolean), cast(x[0], uint8), cast(x[0], int32), cast(x[0], uint32),
                       cast(x[0], float32)};
      });
    }
    add("comparisons of constants", {ints({3})}, [](X x) {
      const Tensor known = constant(Array({3}, std::vector{-2, 0, 1}));
      return Tensors{where(less_equal(-1, known), x[0], 0), where(less(scalar(-2, DType::int32), 1), x[0], 0)};
    });
    add("signs", {ints({41})}, [](X x) { return Tensors{-x[0], abs(x[0]), sign(x[0]), x[0] / -7}; });
    add("shifts", {words({37}), words({37}, 40)},
        [](X x) { return Tensors{binary(Op::ShiftLeft, x[0], x[1]), binary(Op::ShiftRight, x[0], x[1])}; });
    add("high words", {words({37}), words({37})}, [](X x) { return binary(Op::MultiplyHigh, x[0], x[1]); });
    add("bits", {ints({37}), words({37}, 0x7fffff)}, [](X x) {
      return Tensors{bitcast(cast(x[0], DType::float32), DType::int32), bitcast(x[1] | 0x3f800000, DType::float32),
                     bitcast(x[0], DType::uint32)};
    });
    add("random", {words({}), words({})}, [](X x) { return random_uniform({x[0], x[1]}, {5, 3, 11}); });
    add("one hot", {ints({9, 2}, -1, 13)}, [](X x) { return one_hot(x[0], 13); });
  }

  void add_movement() {
    for (const Input& input : {floats({3, 5, 19}), bytes({3, 5, 19})}) {
      add("broadcast", {input}, [](X x) { return broadcast_in(x[0], {2, 3, 5, 7, 19, 2}, {1, 2, 4}); });
      add("reshape", {input}, [](X x) { return reshape(reshape(x[0] + 1, {19, 15}) + 1, {19, 5, 1, 3}); });
      add("transpose", {input}, [](X x) { return Tensors{transpose(x[0], {2, 0, 1}), transpose(x[0], {1, 0, 2})}; });
      add("reverse", {input}, [](X x) { return flip(x[0], {0, 2}); });
      add("slice", {input}, [](X x) { return slice(x[0], {1, 0, 2}, {2, 4, 17}); });
      add("pad", {input}, [](X x) { return pad(x[0], {1, 0, 3}, {0, 2, 18}, 7); });
      for (const int64_t axis : {0, 1, 2}) {
        add(fmt::format("concatenate on {}", axis), {input, input},
            [=](X x) { return concatenate({x[0], x[1] + x[1], x[0]}, axis); });
        add(fmt::format("gather on {}", axis), {input, ints({2, 9}, -2, 20)},
            [=](X x) { return take(x[0], x[1], axis); });
      }
    }
    add("gather one", {floats({6, 5}), ints({}, 0, 5)}, [](X x) { return take(x[0], x[1]); });
    add("scatter", {floats({3, 5, 7}), ints({4, 2}, -1, 6), floats({3, 4, 2, 7})},
        [](X x) { return scatter_add(x[0], x[1], x[2], 1); });
    add("update row", {floats({4, 3, 5}), ints({}, 1, 2), floats({3, 5})}, [](X x) {
      return Tensors{update_row(x[0], x[1], x[2]), update_row(x[0], x[1] + 9, x[2]), update_row(x[0], x[1] - 9, x[2])};
    });
  }

  void add_indexing() {
    add("batch gather", {floats({3, 4, 5, 19}), ints({3, 4, 2}, -1, 6), ints({3, 4, 5, 7}, 0, 18)},
        [](X x) { return Tensors{batch_gather(x[0], x[1], 2), batch_gather(x[0], x[2], 3)}; });
    for (const Op op : {Op::Add, Op::Multiply, Op::Maximum, Op::Minimum}) {
      for (const auto& values : {floats({3, 5, 7}), ints({3, 5, 7})}) {
        Input updates = values;
        updates.type.shape = {3, 4, 2, 7};
        add(fmt::format("scatter with {}", name(op)), {values, ints({3, 4, 2}, -1, 6), updates},
            [=](X x) { return scatter(x[0], x[1], x[2], {1, op}); });
      }
    }
    add("scatter of rows", {floats({5, 7}), ints({6}, -1, 6), floats({6, 7})},
        [](X x) { return scatter(x[0], x[1], x[2], {0, Op::Add}); });
    add("scatter that replaces", {floats({3, 9, 2}), ints({3, 1}, -2, 3), floats({3, 4, 2})}, [](X x) {
      const Tensor distinct = x[1] + (arange(4) * 3);
      return Tensors{scatter(x[0], distinct, x[2], {1}), scatter(less(x[0], 0), distinct, less(x[2], 0), {1})};
    });
    add("sorting with ties", {ints({4, 3, 37}, -3, 3), ints({4, 3, 37}, 0, 2)},
        [](X x) { return Tensors{argsort({x[0]}, 37), argsort(x, 37), argsort(x, 5)}; });
    add("volumes", {floats({2, 5, 4, 3, 2}), floats({2, 3, 2, 2, 3})}, [](X x) {
      const SlidingAxes axes{{{2, 2, 1, 1, 0}}, {{3, 1, 1, 1, 1}}, {{2, 1, 1, 0, 1}}};
      return Tensors{convolve(x[0], x[1], axes), pool(Op::MaxPool, x[0], join(join({{}}, axes), {{}}))};
    });
  }

  void add_reductions() {
    const std::vector<std::pair<Shape, Axes>> forms{
        {{5, 7, 37}, {2}}, {{5, 7, 37}, {1}}, {{13, 3, 37}, {0, 2}}, {{5, 7, 37}, {0, 1, 2}}, {{11, 1, 3}, {1}},
        {{1, 1}, {0, 1}},  {{2503, 19}, {0}}, {{2, 20011}, {1}},     {{3, 1201, 5}, {1}},     {{40009}, {0}}};
    for (const auto& form : forms) {
      add("reduce over " + to_string(form.second), {floats(form.first)},
          [axes = form.second](X x) { return Tensors{sum(x[0], axes), max(x[0], axes), min(x[0], axes)}; });
    }
    add("reduce", {ints({29, 35}), bytes({29, 35}), words({29, 35})}, [](X x) {
      return Tensors{sum(x[0], {0}), max(x[0], {1}), min(x[0]),     max(x[1], {0}),
                     min(x[1], {1}), sum(x[2], {1}), max(x[2], {0})};
    });
    add("argmax with ties", {ints({17, 21}, 0, 3)}, [](X x) { return Tensors{argmax(x[0]), argmax(x[0], 0)}; });
  }

  void add_products() {
    const auto product = [&](const Shape& lhs, const Shape& rhs, const DotSpec& spec) {
      add(fmt::format("dot {} {}", to_string(spec.lhs_contracting), to_string(spec.rhs_contracting)),
          {floats(lhs), floats(rhs)}, [spec](X x) { return dot(x[0], x[1], spec); });
    };
    for (const auto [m, k, n] :
         std::vector<std::array<int64_t, 3>>{{1, 1, 1}, {7, 13, 5}, {33, 17, 71}, {5, 601, 83}, {131, 3, 1}}) {
      product({m, k}, {k, n}, {{1}, {0}});
      product({k, m}, {n, k}, {{0}, {1}});
    }
    product({19}, {19}, {{0}, {0}});
    product({5}, {7}, {{}, {}});
    product({3, 5, 7}, {7, 11}, {{2}, {0}});
    product({2, 3, 5, 7}, {2, 3, 7, 19}, {{3}, {2}, {0, 1}, {0, 1}});
    product({5, 2, 3, 7}, {7, 4, 2, 5, 3}, {{3, 0}, {0, 3}, {1}, {2}});
    add("dense layer", {floats({37, 23}), floats({23, 41}), floats({41})},
        [](X x) { return tanh(matmul(x[0], x[1]) + x[2]); });
  }

  void add_convolutions() {
    const auto convolution = [&](const std::string& name, const Shape& images, const Shape& kernel,
                                 const ConvOptions& options) {
      add("conv " + name, {floats(images), floats(kernel)}, [options](X x) { return conv(x[0], x[1], options); });
    };
    for (const int64_t channels : {1, 3, 9}) {
      convolution("valid", {2, 7, 6, channels}, {3, 2, channels, 5}, {});
      convolution("same", {2, 5, 7, channels}, {3, 4, channels, 17}, {.padding = Padding::same});
      convolution("strided", {2, 8, 9, channels}, {3, 3, channels, 3}, {.strides = {2, 3}, .padding = Padding::same});
      convolution("with a remainder", {1, 8, 9, channels}, {3, 3, channels, 3}, {.strides = {2, 4}});
      convolution("dilated", {1, 9, 8, channels}, {3, 3, channels, 4}, {.padding = Padding::same, .dilation = {2, 3}});
    }
    convolution("pointwise", {2, 5, 3, 35}, {1, 1, 35, 7}, {.strides = 2});
    convolution("larger than its input", {2, 2, 3, 4}, {5, 5, 4, 3}, {.padding = Padding::same});
    convolution("grouped", {2, 5, 5, 6}, {3, 3, 2, 9}, {.strides = {1, 2}, .padding = Padding::same, .groups = 3});
    convolution("depthwise", {2, 6, 5, 5}, {3, 3, 1, 5}, {.padding = Padding::same, .groups = 5});
    add("conv gradients", {floats({2, 5, 6, 4}), floats({3, 3, 4, 5})},
        [](X x) { return grad(sum(square(conv(x[0], x[1], {.strides = 2, .padding = Padding::same}))), x); });
  }

  void add_pooling() {
    const auto pooling = [&](const std::string& name, const Shape& images, Size2 size, Size2 strides, Padding padding) {
      add("max pool " + name, {floats(images)}, [=](X x) { return max_pool(x[0], size, strides, padding); });
      add("average pool " + name, {floats(images)}, [=](X x) { return average_pool(x[0], size, strides, padding); });
    };
    pooling("tiled", {2, 6, 8, 19}, 2, 2, Padding::valid);
    pooling("with a remainder", {2, 7, 9, 3}, 2, 2, Padding::valid);
    pooling("overlapping", {2, 7, 8, 5}, 3, 2, Padding::same);
    pooling("with gaps", {1, 9, 7, 1}, {2, 1}, 3, Padding::same);
    pooling("wide", {2, 9, 10, 4}, {4, 5}, {1, 2}, Padding::same);
    add("pool gradients", {floats({2, 5, 6, 3})}, [](X x) {
      return grad(sum(square(max_pool(x[0], 3, 2, Padding::same)) + square(average_pool(x[0], 3, 2, Padding::same))),
                  x);
    });
    add("max pool gradient with ties", {ints({2, 6, 7, 3}, 0, 1)}, [](X x) {
      const Tensor images = cast(x[0], DType::float32);
      return grad(sum(max_pool(images, 3, 2, Padding::same)), images);
    });
  }

  void add_composites() {
    for (const Axes& axes : {Axes{0, 1}, Axes{2}}) {
      add("normalize over " + to_string(axes), {floats({9, 5, 21}, 2, 6)}, [axes](X x) {
        const Normalized result = normalize(x[0], axes, 1e-3);
        return Tensors{result.value, result.mean, result.variance};
      });
    }
    for (const int64_t axis : {0, 1}) {
      add(fmt::format("softmax on {}", axis), {floats({13, 10}, -30, 30)}, [=](X x) { return softmax(x[0], axis); });
      add(fmt::format("log softmax on {}", axis), {floats({13, 35}, 90, 110)},
          [=](X x) { return log_softmax(x[0], axis); });
    }
    const auto warp = [](X x) { return take_within(x[0], x[1], x[2]); };
    add("gather within examples", {floats({3, 7, 6, 2}), ints({3, 4, 5}, 0, 6), ints({3, 4, 5}, 0, 5)}, warp);
    add("gather between pixels", {floats({3, 7, 6, 2}), floats({3, 4, 5}, 0, 6), floats({3, 4, 5}, 0, 5)}, warp);
    add("gather by rows and columns", {floats({3, 7, 6, 2}), floats({3, 4, 1}, 0, 6), floats({3, 1, 5}, 0, 5)}, warp);
    add("cross-entropy", {floats({3, 7, 11}, -9, 9), floats({3, 7, 11}, 0, 1)},
        [](X x) { return softmax_cross_entropy(x[0], x[1]); });
    add_attention();
  }

  void add_attention() {
    const std::vector heads{floats({2, 5, 3, 4}, -1, 1), floats({2, 19, 3, 4}, -1, 1), floats({2, 19, 3, 6})};
    add("attention", heads, [](X x) { return attention(x[0], x[1], x[2], {}); });
    add("attention with dropout", join(heads, {truths({2, 1, 1, 19}), words({}), words({})}),
        [](X x) { return attention(x[0], x[1], x[2], x[3], 0.25, {x[4], x[5]}); });
    add("causal attention", join(heads, {truths({2, 1, 1, 19})}),
        [](X x) { return attention(x[0], x[1], x[2], x[3], 0, {}, true); });
    add("attention's gradient", join(heads, {floats({2, 5, 3, 6}), truths({2, 3, 5, 19})}),
        [](X x) { return apply(Op::AttentionGrad, x, AttentionSpec{}).node().results(); });
  }

  /// These cases use integers small enough for every sum to be exact, so a compiler may round where it likes.
  void add_bfloat16() {
    const auto narrow = [](const Tensor& x) { return as_half(cast(x, DType::float32), DType::bfloat16); };
    const auto wide = [](const Tensor& x) { return cast(x, DType::float32); };
    add("bfloat16 moves", {ints({5, 19}), ints({7}, 0, 4)}, [=](X x) {
      const Tensor stored = reshape(transpose(narrow(x[0]), {1, 0}), {5, 19});
      return wide(concatenate({pad(stored, {1, 0}, {0, 0}), take(stored, x[1])}, 0));
    });
    add("bfloat16 dot", {ints({9, 21}, -3, 3), ints({21, 17}, -3, 3)},
        [=](X x) { return dot(narrow(x[0]), narrow(x[1]), {{1}, {0}}); });
    for (const int64_t channels : {1, 8}) {
      const WindowSpec spec{{2, 5, 4, channels}, {{{3, 2, 1, 1, 1}, {2, 1, 1, 0, 1}}}};
      add(fmt::format("bfloat16 convolutions of {} channels", channels),
          {ints(spec.input, -2, 2), ints(spec.kernel(4), -2, 2), ints(spec.output(4), -2, 2)}, [=](X x) {
            return Tensors{wide(apply(Op::Conv, {narrow(x[0]), narrow(x[1])}, spec)),
                           wide(apply(Op::ConvInputGrad, {narrow(x[1]), narrow(x[2])}, spec)),
                           wide(apply(Op::ConvKernelGrad, {narrow(x[0]), narrow(x[2])}, spec))};
          });
    }
  }

  void add_control() {
    add("collectives of one replica", {ints({4, 3})}, [](X x) {
      return Tensors{all_reduce(x[0], 1), all_gather(x[0], 1),
                     reduce_scatter(reshape(cast(x[0], DType::float32), {1, 12}))};
    });
    add("barrier", {floats({5, 3}), floats({7})}, [](X x) { return barrier({exp(x[0]), x[1], x[0]}); });
    add("stop gradient", {ints({9})}, [](X x) { return stop_gradient(x[0]) + 1; });
    for (const double number : {-1, 0, 1, 2, 3}) {
      add(fmt::format("case {} of 3", number), {floats({3, 5}), floats({5}), ints({}, number, number)}, [](X x) {
        const Tensors p{parameter(x[0].type()), parameter(x[1].type())};
        return switch_case({{p, {p[0] + p[1]}}, {p, {p[0]}}, {p, {p[0] * p[1]}}}, x);
      });
    }
    for (const double trips : {0, 5}) {
      add(fmt::format("loop of {}", trips),
          {floats({3, 5}), floats({3, 5}), floats({5, 5}, -0.4, 0.4), ints({}, trips, trips)}, [](X x) {
            Tensors p;
            for (const Tensor& operand : x) p.push_back(parameter(operand.type()));
            return counted_loop({p, {matmul(p[1], p[2]) + cast(p[3], DType::float32), p[0]}}, x);
          });
    }
    add("loop until a sum is large", {ints({4, 3}, 1, 3)}, [](X x) {
      const auto step = [&](X state, const Tensor& i) {
        return Tensors{less(sum(state[1]), 200), state[1] + x[0] + i};
      };
      return repeat_steps({scalar(1, DType::boolean), x[0]}, scalar(INT32_MAX, DType::int32), step, true);
    });
    add("loop of a constant count", {floats({3, 5}), floats({5, 5}, -0.4, 0.4)}, [](X x) {
      const auto step = [&](X state, const Tensor& i) {
        return Tensors{tanh(matmul(state[0], x[1])) + cast(i, DType::float32)};
      };
      return repeat_steps({x[0]}, scalar(3, DType::int32), step);
    });
  }

  void add_scans() {
    for (const bool is_reversed : {false, true}) {
      add(is_reversed ? "scan in reverse" : "scan",
          {floats({4, 3, 5}), floats({3, 2}), floats({5, 2}), floats({2, 2}), floats({2})}, [=](X x) {
            const Scanned all = scan({x[1], scalar(0)}, {x[0]}, {4, is_reversed}, [&](X state, X rows) {
              const Tensor next = tanh(matmul(rows[0], x[2]) + matmul(state[0], x[3]) + x[4]);
              return Scanned{{next, state[1] + sum(square(next))}, {matmul(next, x[3]), state[0], rows[0]}};
            });
            return join(all.carried, all.outputs);
          });
    }
    add("scan of convolutions", {floats({3, 2, 4, 4, 2}), floats({3, 3, 2, 2}, -0.3, 0.3)}, [](X x) {
      const ConvOptions same{.padding = Padding::same};
      return scan({full({2, 4, 4, 2}, 0)}, {x[0]}, {3},
                  [&](X state, X rows) {
                    return Scanned{{tanh(conv(rows[0], x[1], same) + conv(state[0], x[1], same))}, {}};
                  })
          .carried;
    });
    add("scan within a map", {floats({4, 3, 2}), floats({2})}, [](X x) {
      return scan({}, {x[0]}, {4},
                  [&](X /*none*/, X example) {
                    const auto step = [&](X state, X rows) { return Scanned{{sin(state[0] * rows[0]) + x[1]}, {}}; };
                    return Scanned{{}, scan({x[1]}, example, {3}, step).carried};
                  })
          .outputs;
    });
  }
};

}  // namespace

Graph PrimitiveCase::graph() const {
  Graph graph;
  for (const Input& input : inputs) graph.parameters.push_back(parameter(input.type));
  graph.results = build(graph.parameters);
  return graph;
}

std::optional<Graph> PrimitiveCase::gradient_graph() const {
  const Graph forward = graph();
  Tensors sources = forward.parameters;
  Tensors results = forward.results;
  for (Tensors* tensors : {&sources, &results})
    std::erase_if(*tensors, [](const Tensor& x) { return x.dtype() != DType::float32; });
  if (sources.empty() || results.empty()) return std::nullopt;
  if (const Node& last = results[0].node(); last.op == Op::Loop && !uniform_value(last.operands.back()))
    return std::nullopt;
  Random random(0, name, 1);
  Tensor total = scalar(0);
  for (const Tensor& result : results)
    total = total + sum(result * constant(random_array(floats(result.shape(), 0.5, 1.5), random)));
  return Graph{forward.parameters, join({total}, grad(total, sources))};
}

std::vector<Array> PrimitiveCase::arguments() const {
  Random random(0, name);
  std::vector<Array> arrays;
  arrays.reserve(inputs.size());
  for (const Input& input : inputs) arrays.push_back(random_array(input, random));
  return arrays;
}

const std::vector<PrimitiveCase>& primitive_cases() {
  static const Table table;
  return table.cases;
}

}  // namespace fulltilt
