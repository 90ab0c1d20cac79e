// A graph that is split over replicas must give what it gave whole, whichever axis is taken for the batch.
#include "backend/random_graph.h"
#include "check/agreement.h"
#include "core/integers.h"
#include "device/open_backend.h"
#include "graph/control_flow.h"
#include "graph/primitives.h"
#include "graph/random.h"
#include "step/step_tracer.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {
namespace {

/// The same graph for each replica. Every parameter that has `batch_size` along `axis` is split there.
Graph split(const Graph& graph, int64_t axis, int64_t batch_size, int64_t replicas) {
  const Tensor rows = arange(batch_size) + 0;
  const Tensor replica = parameter({DType::int32, {}});
  TensorMap<Tensor> copies;
  for (const Tensor& x : graph.parameters)
    copies.emplace(x, axis < x.rank() && x.extent(axis) == batch_size ? take(x, rows, axis) : x);
  const auto copied = [&](std::vector<Tensor> tensors) {
    for (Tensor& x : tensors) x = copies.at(x);
    return tensors;
  };
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::Parameter) continue;
    for (const Tensor& x : apply(node->op, copied(node->operands), node->attributes).node().results())
      copies.emplace(node->result(x.index()), x);
  }
  return optimize({join(graph.parameters, {replica}), copied(graph.results)}, {{rows, replicas, replica}});
}

std::vector<Array> run_split(const std::string& device, const Graph& graph, const std::vector<Array>& arguments,
                             int64_t replicas) {
  const std::unique_ptr<Backend> backend = open_backend({.device = device, .replicas = replicas});
  std::vector<BufferPtr> buffers;
  for (const Array& argument : arguments) buffers.push_back(backend->upload(argument));
  std::vector<Array> numbers;
  for (int32_t number = 0; number < replicas; ++number) numbers.push_back(Array::scalar(number));
  buffers.push_back(backend->upload_each(numbers));
  return backend->download_all(backend->compile({graph})->run(buffers));
}

void expect_same_when_split(const Graph& graph, const std::vector<Array>& arguments, int64_t replicas,
                            const std::string& label) {
  const WarningScope quiet([](const std::string& /*text*/) {});
  const std::vector<Array> expected = run_once(*open_backend({.device = "reference"}), {graph}, arguments);
  std::set<std::pair<int64_t, int64_t>> batches;
  for (const Tensor& x : graph.parameters) {
    for (int64_t axis = 0; axis < x.rank(); ++axis) batches.emplace(axis, x.extent(axis));
  }
  for (const auto& [axis, size] : batches) {
    const std::vector<Array> got = run_split("reference", split(graph, axis, size, replicas), arguments, replicas);
    ASSERT_EQ(first_difference(got, expected, 2e-5, 1), "") << label << ": axis " << axis << " of " << size;
  }
}

std::vector<const Node*> nodes_of(const Graph& graph, Op op) {
  std::vector<const Node*> nodes = graph.nodes();
  std::erase_if(nodes, [&](const Node* node) { return node->op != op; });
  return nodes;
}

TEST(Splitting, KeepsEveryPrimitiveAndGradient) {
  for (const PrimitiveCase& each : primitive_cases()) {
    // These come into a graph only after it is split.
    if (each.name.starts_with("bfloat16") || each.name.starts_with("collectives")) continue;
    expect_same_when_split(each.graph(), each.arguments(), 3, each.name);
    if (const std::optional<Graph> gradient = each.gradient_graph())
      expect_same_when_split(*gradient, each.arguments(), 2, "gradient of " + each.name);
  }
}

TEST(Splitting, KeepsRandomGraphs) {
  for (int64_t seed = 0; seed < 100; ++seed) {
    const auto [program, arguments] = random_program(seed);
    expect_same_when_split(program.graph, arguments, 2 + (seed % 4), "seed " + std::to_string(seed));
  }
}

TEST(Splitting, SumsAllGradientsAtOnceAndDrawsOnlyAShareOfTheMask) {
  const Tensor x = parameter({DType::float32, {64, 5}});
  const std::vector weights{parameter({DType::float32, {5, 7}}), parameter({DType::float32, {7}}),
                            parameter({DType::float32, {7, 3}})};
  const Tensor key = scalar(1, DType::uint32);
  const Tensor hidden = where(less(random_uniform({key, key}, {64, 7}), 0.5), matmul(x, weights[0]) + weights[1], 0);
  const Tensor loss = mean(square(matmul(hidden, weights[2])));
  const Graph graph = split({join({x}, weights), join({loss}, grad(loss, weights))}, 0, 64, 8);
  ASSERT_EQ(nodes_of(graph, Op::AllReduce).size(), 1);
  EXPECT_EQ(nodes_of(graph, Op::AllReduce)[0]->operands.size(), 4);
  EXPECT_THAT(nodes_of(graph, Op::AllGather), ElementsAre());
  for (const Node* node : graph.nodes()) {
    EXPECT_TRUE(node->op == Op::Parameter || !contains(node->types[0].shape, 64)) << name(node->op);
  }
}

TEST(Splitting, SendsTheGradientOfASharedWeightOnce) {
  const Tensor x = parameter({DType::float32, {6, 5}});
  const Tensor weight = parameter({DType::float32, {5, 5}});
  const Graph whole{{x, weight},
                    grad(sum(matmul(tanh(matmul(tanh(matmul(x, weight)), weight)), weight)), std::vector{weight})};
  const Graph graph = split(whole, 0, 6, 2);
  ASSERT_EQ(nodes_of(graph, Op::AllReduce).size(), 1);
  EXPECT_EQ(nodes_of(graph, Op::AllReduce)[0]->operands.size(), 1);
  expect_same_when_split(whole, {random_floats({6, 5}, 0), random_floats({5, 5}, 1)}, 4, "shared weight");
}

TEST(Splitting, SaysWhenEveryReplicaMustRunALayerOnTheWholeBatch) {
  const Tensor x = parameter({DType::float32, {8, 5}});
  const Tensor weight = parameter({DType::float32, {5, 3}});
  std::string warning;
  const WarningScope scope([&](const std::string& text) { warning = text; });
  const OriginScope origin({.layer = "mirror"});
  split({{x, weight}, {matmul(flip(x, {0}), weight)}}, 0, 8, 2);
  EXPECT_THAT(warning, HasSubstr("'mirror' rearranges the examples"));
}

/// No replica gathers the others' examples, or has a value with an axis as long as `whole_extents`.
void expect_only_sums_exchanged(const Graph& graph, const Shape& whole_extents) {
  EXPECT_EQ(nodes_of(graph, Op::AllReduce).size(), 1);
  EXPECT_EQ(std::ranges::count_if(graph.nested_nodes(), is_collective, &Node::op), 1);
  for (const Node* node : graph.nested_nodes()) {
    for (const TensorType& type : node->types) {
      EXPECT_TRUE(node->op == Op::Parameter ||
                  std::ranges::find_first_of(type.shape, whole_extents) == type.shape.end())
          << name(node->op);
    }
  }
}

TEST(Splitting, RunsARecurrenceOnAShareAndSumsItsGradientsAfterTheLoop) {
  const Tensor x = parameter({DType::float32, {64, 9, 5}});
  const std::vector weights{parameter({DType::float32, {5, 7}}), parameter({DType::float32, {7, 7}}),
                            parameter({DType::float32, {7}})};
  const Scanned states =
      scan({full({64, 7}, 0)}, {transpose(x, {1, 0, 2})}, {9}, [&](const Tensors& h, const Tensors& rows) {
        const Tensor next = tanh(matmul(rows[0], weights[0]) + matmul(h[0], weights[1]) + weights[2]);
        return Scanned{{next}, {next}};
      });
  const Tensor loss = mean(square(states.outputs[0]));
  const Graph graph = split({join({x}, weights), join({loss}, grad(loss, weights))}, 0, 64, 8);
  expect_only_sums_exchanged(graph, {64});
  // One loop goes forward and one back, and each has only the product that the next iteration waits for.
  ASSERT_EQ(nodes_of(graph, Op::Loop).size(), 2);
  for (const Node* loop : nodes_of(graph, Op::Loop)) EXPECT_EQ(nodes_of(*loop->subgraphs()[0], Op::Dot).size(), 1);
}

TEST(Splitting, TrainsAMaskedBidirectionalLstmOnAShareAndExchangesOnlySums) {
  const LSTM lstm{.units = 5, .dropout = 0.1, .recurrent_dropout = 0.1, .return_sequences = true};
  const Model model = sequential({9}, {Embedding{11, 3, true}, Bidirectional{lstm},
                                       Layer(LayerNormalization{}, {.time_distributed = true}), GRU{3}, Dense{2}});
  const CompileSettings settings{.optimizer = adam(), .loss = SparseCategoricalCrossentropy{.from_logits = true}};
  const Tensor ids = parameter({DType::int32, {64, 9}});
  const Tensor labels = parameter({DType::int32, {64}});
  StepTracer step(model.contents(), settings, Mode::training, 1);
  default_train_step(step, {.x = ids, .y = labels, .inputs = {ids}, .targets = {labels}});
  Graph traced{{ids, labels}, {}};
  for (const auto& [name, entry] : step.finish().entries()) {
    traced.parameters.push_back(entry.before);
    traced.results.push_back(entry.after);
  }
  const Graph graph = split(traced, 0, 64, 8);
  expect_only_sums_exchanged(graph, {64, 64 * int64_t{9}});
  // Each of the three recurrences has one loop forward and one back.
  EXPECT_EQ(nodes_of(graph, Op::Loop).size(), 6);
}

TEST(Splitting, SharesOutGeneratedExamplesThatAreJoinedToRealOnes) {
  const Tensor x = parameter({DType::float32, {64, 5}});
  const std::vector weights{parameter({DType::float32, {3, 5}}), parameter({DType::float32, {5, 1}})};
  const Tensor key = scalar(1, DType::uint32);
  const Tensor generated = matmul(random_uniform({key, key}, {64, 3}), weights[0]);
  const Tensor loss = mean(square(matmul(concatenate({generated, x}, 0), weights[1]))) + mean(square(generated));
  expect_only_sums_exchanged(split({join({x}, weights), join({loss}, grad(loss, weights))}, 0, 64, 8), {64, 128});
}

using Collectives = OnEachDevice;
FULLTILT_ON_EACH_DEVICE(Collectives);

TEST_P(Collectives, ReduceAndGatherEveryTypeAndLeaveOutPadding) {
  const std::vector arguments{random_floats({5, 3}, 0), random_labels(5, 200, 1)};
  const Tensor x = parameter(arguments[0].type());
  const Tensor labels = parameter(arguments[1].type());
  const Tensor bytes = cast(labels, DType::uint8);
  const Graph graph{{x, labels},
                    {sum(x, {0}), max(x - 9, {0}), min(x + 9, {0}), sum(labels), max(bytes, {0}), flip(x, {0}), bytes,
                     less(x, 0), sum(cast(labels, DType::uint32))}};
  const std::vector<Array> expected = run_once(*open_backend({.device = "reference"}), {graph}, arguments);
  EXPECT_EQ(first_difference(run_split(GetParam(), split(graph, 0, 5, 4), arguments, 4), expected, 1e-6, 1), "");
}

}  // namespace
}  // namespace fulltilt::test
