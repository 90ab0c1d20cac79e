#include <cmath>

#include "backend/reference/interpreter.h"
#include "check/primitive_cases.h"
#include "graph/primitives.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

std::vector<reference::Value> interpreted(const Graph& graph, const std::vector<reference::Value>& arguments) {
  Exchange alone;
  return reference::interpret(graph, arguments, alone);
}

using reference::Value;

/// Compares the slope along a random direction, for each float32 argument.
void expect_finite_differences(const Graph& graph, const std::vector<Array>& arguments) {
  constexpr double step = 1e-7;
  const std::vector<Value> values(arguments.begin(), arguments.end());
  const std::vector<Value> gradients = interpreted(graph, values);
  for (size_t i = 0, result = 1; i < arguments.size(); ++i) {
    if (arguments[i].dtype() != DType::float32) continue;
    const Value& gradient = gradients[result++];
    const Value direction(random_floats(arguments[i].shape(), i));
    const auto total_at = [&](double distance) {
      std::vector<Value> moved = values;
      moved[i] = values[i].clone();
      for (int64_t j = 0; j < direction.size(); ++j) moved[i][j] += distance * direction[j];
      return interpreted({graph.parameters, {graph.results[0]}}, moved)[0][0];
    };
    double slope = 0;
    double squares = 0;
    for (int64_t j = 0; j < direction.size(); ++j) {
      slope += gradient[j] * direction[j];
      squares += gradient[j] * gradient[j];
    }
    EXPECT_NEAR(slope, (total_at(step) - total_at(-step)) / (2 * step), 1e-5 * (1 + std::sqrt(squares)))
        << "argument " << i;
  }
}

TEST(Gradients, MatchFiniteDifferences) {
  int checked = 0;
  for (const PrimitiveCase& each : primitive_cases()) {
    SCOPED_TRACE(each.name);
    if (const std::optional<Graph> graph = each.gradient_graph()) {
      expect_finite_differences(*graph, each.arguments());
      ++checked;
    }
  }
  EXPECT_GT(checked, 100);
}

TEST(Gradients, OfATiedWindowGoToItsFirstCell) {
  const Tensor x = constant(Array({1, 2, 2, 1}, std::vector<float>{1, 3, 3, 3}));
  EXPECT_THAT(values_of(grad(sum(max_pool(x, 2, 2)), x)), ElementsAre(0, 1, 0, 0));
}

TEST(Gradients, OfATiedMaximumAreShared) {
  const Tensor x = constant(Array({3}, std::vector<float>{3, 1, 3}));
  EXPECT_THAT(values_of(grad(max(x), x)), ElementsAre(0.5, 0, 0.5));
}

TEST(Gradients, StopWhereTheyAreTold) {
  const Tensor x = constant(Array({2}, std::vector<float>{2, 5}));
  EXPECT_THAT(values_of(grad(sum(x * stop_gradient(x)), x)), ElementsAre(2, 5));
  EXPECT_THAT(values_of(grad(scalar(1), x)), ElementsAre(0, 0));
}

TEST(Gradients, AreNotComputedForWhatNobodyAskedFor) {
  const Tensor kernel = parameter({DType::float32, {3, 3, 2, 2}});
  const Tensor gradient = grad(sum(conv(parameter({DType::float32, {1, 5, 5, 2}}), kernel)), kernel);
  for (const Node* node : nodes_behind({gradient})) EXPECT_NE(node->op, Op::ConvInputGrad);
}

TEST(Gradients, InheritTheLayerAndTheFloat32Mark) {
  const Tensor x = parameter({});
  const Tensor y = [&] {
    const OriginScope scope({"head", Phase::forward, true});
    return exp(x);
  }();
  const Origin origin = grad(y, x).node().origin;
  EXPECT_EQ(std::tuple(origin.layer, origin.phase, origin.keep_float32), std::tuple("head", Phase::backward, true));
}

TEST(Gradients, NeedAScalarLoss) {
  const Tensor x = parameter({DType::float32, {3}});
  EXPECT_THAT(error_of([&] { grad(x, x); }), HasSubstr("take its mean first"));
}

}  // namespace
}  // namespace fulltilt::test
