// The Keras operations that treat each element by itself.
#include <cmath>
#include <numbers>

#include "nn/activations.h"
#include "nn/operations/arguments.h"

namespace fulltilt {
namespace {

using A = const Arguments&;
using Binary = Tensor (*)(const Operand&, const Operand&);

Operation of_floats(std::string_view signature, Tensor (*function)(const Tensor&)) {
  return {signature, [function](A a) { return function(a.floats()); }};
}

Tensor of_numbers(A a, Binary function, DType least) {
  const std::vector<Tensor> pair = a.promoted({0, 1}, least);
  return function(pair[0], pair[1]);
}

Operation of_pair(std::string_view signature, Binary function, DType least = DType::int32) {
  return {signature, [function, least](A a) { return of_numbers(a, function, least); }};
}

Operation of_truths(std::string_view signature, Binary function) {
  return {signature, [function](A a) { return function(a.truths(0), a.truths(1)); }};
}

Operation activation(std::string_view signature, Activation kind) {
  return {signature, [kind](A a) { return activate(a.floats(), kind); }};
}

Tensor signed_number(A a) { return a.promoted({0}, DType::int32)[0]; }

Tensor round_to_even(const Tensor& x) {
  const Tensor low = floor(x);
  const Tensor is_odd = not_equal(floor(low * 0.5) * 2, low);
  return where(greater(x - low, 0.5) | (equal(x - low, 0.5) & is_odd), low + 1, low);
}

Tensor floor_divide(const Operand& a, const Operand& b) {
  const Tensor quotient = a / b;
  if (quotient.dtype() == DType::float32) return floor(quotient);
  return where(not_equal(quotient * b, a) & (less(a, 0) ^ less(b, 0)), quotient - 1, quotient);
}

Tensor divide_no_nan(const Operand& a, const Operand& b) {
  const Tensor is_zero = equal(b, 0);
  return where(is_zero, 0, a / where(is_zero, 1, b));
}

Tensor raise(A a) {
  const std::vector<Tensor> pair = a.promoted({0, 1}, DType::int32);
  if (pair[0].dtype() == DType::float32) return power(pair[0], pair[1]);
  return cast(round_to_even(power(a.floats(0), a.floats(1))), pair[0].dtype());
}

Tensor gelu(A a) {
  const Tensor x = a.floats();
  if (!a.flag(1, true)) return activate(x, Activation::gelu);
  return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))));
}

Tensor bounded(A a) {
  if (a.has(1) && a.has(2)) {
    const std::vector<Tensor> all = a.promoted({0, 1, 2}, DType::int32);
    return clip(all[0], all[1], all[2]);
  }
  const std::vector<Tensor> pair = a.promoted({0, a.has(1) ? 1U : 2U}, DType::int32);
  return a.has(1) ? maximum(pair[0], pair[1]) : minimum(pair[0], pair[1]);
}

}  // namespace

std::vector<Operation> elementwise_operations() {
  return {
      {"abs absolute: x", [](A a) { return abs(signed_number(a)); }},
      {"negative: x", [](A a) { return -signed_number(a); }},
      {"sign: x", [](A a) { return sign(signed_number(a)); }},
      {"square: x", [](A a) { return square(signed_number(a)); }},
      of_floats("floor: x", floor),
      {"ceil: x", [](A a) { return -floor(-a.floats()); }},
      {"round: x decimals",
       [](A a) {
         const double scale = std::pow(10, a.integer(1, 0));
         return cast(round_to_even(a.floats() * scale) / scale, a.tensor().dtype());
       }},
      of_floats("sqrt: x", sqrt),
      of_floats("rsqrt: x", rsqrt),
      {"reciprocal: x", [](A a) { return 1 / a.floats(); }},
      of_floats("exp: x", exp),
      of_floats("expm1: x", expm1),
      of_floats("log: x", log),
      of_floats("log1p: x", log1p),
      {"log2: x", [](A a) { return log(a.floats()) / std::numbers::ln2; }},
      {"log10: x", [](A a) { return log(a.floats()) / std::numbers::ln10; }},
      of_floats("sin: x", sin),
      of_floats("cos: x", cos),
      {"tan: x", [](A a) { return sin(a.floats()) / cos(a.floats()); }},
      {"sinh: x", [](A a) { return (expm1(a.floats()) - expm1(-a.floats())) * 0.5; }},
      {"cosh: x", [](A a) { return (exp(a.floats()) + exp(-a.floats())) * 0.5; }},
      of_floats("tanh: x", tanh),
      of_floats("erf: x", erf),
      {"isnan: x", [](A a) { return not_equal(a.floats(), a.floats()); }},
      {"isinf: x", [](A a) { return equal(abs(a.floats()), INFINITY); }},
      {"isfinite: x", [](A a) { return less(abs(a.floats()), INFINITY); }},
      {"stop_gradient: variable", [](A a) { return stop_gradient(a.tensor()); }},
      {"cast: x dtype", [](A a) { return cast(a.tensor(), a.dtype(1)); }},

      {"relu: x negative_slope max_value threshold",
       [](A a) {
         return rectify(a.floats(),
                        {a.has(2) ? std::optional(a.number(2)) : std::nullopt, a.number(1, 0), a.number(3, 0)});
       }},
      {"leaky_relu: x negative_slope", [](A a) { return leaky_relu(a.floats(), a.number(1, 0.2)); }},
      {"elu: x alpha", [](A a) { return elu(a.floats(), a.number(1, 1)); }},
      {"gelu: x approximate", gelu},
      {"log_sigmoid: x", [](A a) { return -softplus(-a.floats()); }},
      activation("relu6: x", Activation::relu6),
      activation("selu: x", Activation::selu),
      activation("silu swish: x", Activation::silu),
      activation("mish: x", Activation::mish),
      activation("sigmoid: x", Activation::sigmoid),
      activation("hard_sigmoid: x", Activation::hard_sigmoid),
      activation("hard_silu hard_swish: x", Activation::hard_silu),
      activation("softplus: x", Activation::softplus),
      activation("softsign: x", Activation::softsign),

      {"add: x1 x2",
       [](A a) {
         const std::vector<Tensor> pair = a.promoted({0, 1});
         if (pair[0].dtype() == DType::boolean) return pair[0] | pair[1];
         return of_numbers(a, operator+, DType::int32);
       }},
      of_pair("subtract: x1 x2", operator-),
      of_pair("multiply: x1 x2", operator*),
      of_pair("divide true_divide: x1 x2", operator/, DType::float32),
      of_pair("divide_no_nan: x1 x2", divide_no_nan, DType::float32),
      of_pair("floor_divide: x1 x2", floor_divide),
      of_pair("mod: x1 x2", [](const Operand& a, const Operand& b) { return a - (floor_divide(a, b) * b); }),
      {"power: x1 x2", raise},
      of_pair("maximum: x1 x2", maximum),
      of_pair("minimum: x1 x2", minimum),
      of_pair("equal: x1 x2", equal),
      of_pair("not_equal: x1 x2", not_equal),
      of_pair("less: x1 x2", less),
      of_pair("less_equal: x1 x2", less_equal),
      of_pair("greater: x1 x2", greater),
      of_pair("greater_equal: x1 x2", greater_equal),
      of_truths("logical_and: x1 x2", operator&),
      of_truths("logical_or: x1 x2", operator|),
      of_truths("logical_xor: x1 x2", operator^),
      {"logical_not: x", [](A a) { return a.truths() ^ 1; }},
      {"clip: x x_min x_max", bounded},
      {"where: condition x1 x2",
       [](A a) {
         const std::vector<Tensor> choices = a.promoted({1, 2});
         return where(a.truths(), choices[0], choices[1]);
       }},
  };
}

}  // namespace fulltilt
