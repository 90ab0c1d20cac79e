#include "backend/product_checks.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "check/agreement.h"
#include "core/integers.h"
#include "graph/primitives.h"
#include "graph/print.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {

int64_t one_of(Random& random, const Shape& choices) { return choices[random.below(std::ssize(choices))]; }

Tensor in_bfloat16(const Tensor& product) {
  const Node& node = product.node();
  return cast(apply(node.op, {as_half(node.operands[0], DType::bfloat16), as_half(node.operands[1], DType::bfloat16)},
                    node.attributes),
              DType::float32);
}

Graph with_epilogue(const Tensor& product, DType dtype) {
  const Tensor bias = floats({product.shape().back()});
  const Tensor skipped = floats(product.shape());
  const Tensor y = relu((dtype == DType::float32 ? product : in_bfloat16(product)) + bias) + skipped;
  return simplify({join(product.node().operands, {bias, skipped}), {y, sum(y, axis_range(y.rank() - 1))}});
}

std::vector<Array> random_arguments(const Graph& graph) {
  std::vector<Array> arguments;
  for (const Tensor& x : graph.parameters) arguments.push_back(random_floats(x.shape(), arguments.size()));
  return arguments;
}

void expect_agreement(const Tensor& product, DType dtype, const cpu::Target& target) {
  const Program program{with_epilogue(product, dtype)};
  std::vector<Array> arguments = random_arguments(program.graph);
  // Sums of whole numbers are exact in any order, and so round to the same bfloat16.
  for (size_t i = 0; dtype == DType::bfloat16 && i < 2; ++i) {
    for (float& value : arguments[i].mutable_values<float>()) value = std::round(3 * value);
  }
  const std::vector<Array> got = run_once(*cpu::make_backend(target, 3), program, arguments);
  EXPECT_EQ(first_difference(got, run_once(*reference::make_backend(), program, arguments), 1e-5), "")
      << to_string(program.graph);
}

void expect_agreement(const WindowSpec& spec, int64_t filters, DType dtype, const cpu::Target& target) {
  SCOPED_TRACE(to_string(spec.input));
  const Tensor images = floats(spec.input);
  const Tensor kernel = floats(spec.kernel(filters));
  const Tensor output = floats(spec.output(filters));
  expect_agreement(apply(Op::Conv, {images, kernel}, spec), dtype, target);
  expect_agreement(apply(Op::ConvInputGrad, {kernel, output}, spec), dtype, target);
  expect_agreement(apply(Op::ConvKernelGrad, {images, output}, spec), dtype, target);
}

WindowSpec random_windows(Random& random, const Shape& sizes, const Shape& dilations) {
  WindowSpec spec{{one_of(random, {3, 4, 7, 13}), 0, 0, one_of(random, {5, 16, 35})}, {}};
  for (const int axis : {0, 1}) {
    WindowAxis& window = spec.axes.at(axis);
    window = {one_of(random, sizes), one_of(random, {1, 1, 2, 3}), one_of(random, dilations)};
    window.pad_before = random.below(window.span());
    window.pad_after = random.below(window.span());
    spec.input[axis + 1] = std::max<int64_t>(window.span() - window.pad_before - window.pad_after, 1) + random.below(4);
  }
  return spec;
}

void expect_agreement_of_every_layout(const std::vector<Shape>& sizes, DType dtype, const cpu::Target& target) {
  for (const Shape& size : sizes) {
    for (const int64_t lhs_depth : {1, 2}) {
      for (const int64_t rhs_depth : {1, 2}) {
        const Tensor lhs = floats(pick(size, lhs_depth == 1 ? Axes{0, 2, 1} : Axes{0, 1, 2}));
        const Tensor rhs = floats(pick(size, rhs_depth == 1 ? Axes{0, 2, 3} : Axes{0, 3, 2}));
        expect_agreement(dot(lhs, rhs, {{lhs_depth}, {rhs_depth}, {0}, {0}}), dtype, target);
      }
    }
  }
}

}  // namespace fulltilt::test
