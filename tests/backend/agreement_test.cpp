#include "check/agreement.h"

#include "backend/random_graph.h"
#include "device/open_backend.h"
#include "graph/primitives.h"
#include "graph/print.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {
namespace {

class Agreement : public OnEachDevice {
 protected:
  std::unique_ptr<Backend> backend = open_backend({.device = GetParam()});
  std::unique_ptr<Backend> oracle = open_backend({.device = "reference"});
};
FULLTILT_ON_EACH_DEVICE(Agreement);

TEST(PrimitiveTable, CoversEveryPrimitive) {
  std::set<Op> seen;
  for (const PrimitiveCase& each : primitive_cases()) {
    const Graph graph = each.graph();
    for (const Node* node : graph.nodes()) seen.insert(node->op);
  }
  for (int op = 0; op < op_count; ++op) EXPECT_TRUE(seen.contains(static_cast<Op>(op))) << name(static_cast<Op>(op));
}

TEST_P(Agreement, EveryPrimitiveAndGradientMatchesTheReference) {
  for (const PrimitiveCase& each : primitive_cases()) EXPECT_THAT(disagreements(*backend, {&each, 1}), ElementsAre());
}

TEST_P(Agreement, RandomGraphsMatchTheReference) {
  const char* setting = std::getenv("FULLTILT_RANDOM_GRAPHS");
  const uint64_t count = setting == nullptr ? 150 : std::stoull(setting);
  for (uint64_t seed = 0; seed < count; ++seed) {
    const auto [program, arguments] = random_program(seed);
    const std::vector<Array> got = run_once(*backend, {optimize(program.graph), program.donated}, arguments);
    ASSERT_EQ(first_difference(got, run_once(*oracle, program, arguments), 2e-5, 1), "") << "seed " << seed << "\n"
                                                                                         << to_string(program.graph);
  }
}

TEST_P(Agreement, LargeProductsMatchTheReference) {
  for (const DotSpec& spec : {DotSpec{{1}, {0}}, DotSpec{{0}, {1}}}) {
    const Tensor a = parameter({DType::float32, {419, 419}});
    const Tensor b = parameter(a.type());
    // The reference would take long over the whole product, so it gets only the corner that is compared.
    const bool plain = spec.lhs_contracting[0] == 1;
    const Shape wide = {9, 419};
    const Shape tall = {419, 9};
    const auto last = [](const Tensor& x, const Shape& shape) {
      return slice(x, {419 - shape[0], 419 - shape[1]}, shape);
    };
    const Graph whole{{a, b}, {last(dot(a, b, spec), {9, 9})}};
    const Graph corner{{a, b}, {dot(last(a, plain ? wide : tall), last(b, plain ? tall : wide), spec)}};
    const std::vector arguments{random_floats(a.shape(), 1), random_floats(b.shape(), 2)};
    EXPECT_EQ(first_difference(run_once(*backend, {whole}, arguments), run_once(*oracle, {corner}, arguments), 1e-5),
              "");
  }
}

TEST_P(Agreement, DonatedStateMayBeSwappedKeptOrReadLate) {
  const std::vector<Array> arguments{random_floats({5, 5}, 1), random_floats({5, 5}, 2), random_floats({5, 5}, 3)};
  std::vector<Tensor> p;
  for (const Array& argument : arguments) p.push_back(parameter(argument.type()));
  const Tensor moved = transpose(p[0], {1, 0}) + 1;
  for (const std::vector<Tensor>& results :
       {std::vector{p[1], p[0], p[2]}, std::vector{moved, moved, matmul(moved, p[0]), p[0]},
        std::vector{p[0] + p[1], p[0] - p[1], matmul(p[2], p[2])}}) {
    const Program program{{p, results}, 3};
    EXPECT_EQ(first_difference(run_once(*backend, program, arguments), run_once(*oracle, program, arguments), 1e-6),
              "");
  }
  EXPECT_EQ(arguments[0], random_floats({5, 5}, 1)) << "donating a buffer changed the array that it was uploaded from";
}

TEST_P(Agreement, DonatedStateMayGoThroughSeveralLoopsAndBeReadBetweenThem) {
  const Tensor state = parameter({DType::float32, {64, 64}});
  const auto doubled = [](const Tensor& x, int trips) {
    const Tensor own = parameter(x.type());
    return counted_loop({{own, parameter({DType::int32, {}})}, {own * 2}}, {x, scalar(trips, DType::int32)})[0];
  };
  const Tensor middle = doubled(doubled(state, 1), 0);
  const Tensor last = doubled(middle, 2);
  const std::vector arguments{random_floats(state.shape(), 1)};
  for (const std::vector<Tensor>& results :
       {std::vector{last}, {last, middle}, {last, middle + last}, {last, state + last}}) {
    const Program program{{{state}, results}, 1};
    EXPECT_EQ(first_difference(run_once(*backend, program, arguments), run_once(*oracle, program, arguments), 1e-6),
              "");
  }
  const std::optional<Footprint> footprint = backend->footprint({{{state}, {last}}, 1});
  EXPECT_LT(footprint.value_or(Footprint{}).bytes, byte_size(state.type()));
}

}  // namespace
}  // namespace fulltilt::test
