#include "backend/random_graph.h"
#include "backend/reference/reference_backend.h"
#include "check/agreement.h"
#include "graph/primitives.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {
namespace {

int64_t count_of(Op op, const Graph& graph) { return std::ranges::count(graph.nodes(), op, &Node::op); }

TEST(Simplify, MergesEqualNodesAndDropsNeedlessOnes) {
  const Tensor x = parameter({DType::float32, {2, 3}});
  const Tensor same_x = transpose(transpose(reshape(reshape((x * 1) + 0, {6}), {2, 3}), {1, 0}), {1, 0});
  const Graph graph = simplify({{x}, {exp(x) + exp(same_x)}});
  EXPECT_EQ(graph.nodes().size(), 3);
}

TEST(Simplify, NeverLooksThroughABarrier) {
  const Tensor x = parameter({DType::float32, {2}});
  EXPECT_EQ(count_of(Op::Exp, simplify({{x}, {exp(x), exp(barrier({x})[0]), exp(barrier({x})[0])}})), 3);
}

TEST(Simplify, KeepsTheNaNOfZeroTimesInfinity) {
  const Tensor x = parameter({DType::float32, {2}});
  EXPECT_EQ(count_of(Op::Multiply, simplify({{x}, {x * 0}})), 1);
}

TEST(Transforms, KeepTheValuesOfRandomGraphs) {
  const std::unique_ptr<Backend> backend = reference::make_backend();
  for (uint64_t seed = 1; seed < 60; seed += 2) {
    const auto [program, arguments] = random_program(seed);
    const std::vector<Array> expected = run_once(*backend, program, arguments);
    for (const auto transform : {simplify, expand_composites, expand_pooling}) {
      EXPECT_EQ(first_difference(run_once(*backend, {transform(program.graph)}, arguments), expected, 1e-6, 1), "")
          << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace fulltilt::test
