#include "check/agreement.h"
#include "device/open_backend.h"
#include "graph/primitives.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {
namespace {

using InBfloat16 = OnEachDevice;
FULLTILT_ON_EACH_DEVICE(InBfloat16);

Tensor rounded(const Tensor& x) { return cast(as_half(x, DType::bfloat16), DType::float32); }

TEST(Bfloat16, RoundsToTheNearestAndATieToTheEvenOne) {
  // Between 256 and 512 it holds the even numbers.
  const std::vector<float> values{257, 259, 257.001, -259, 3.4e38, -INFINITY, std::bit_cast<float>(0x7fffffffU)};
  // Enough to fill whole vectors, which have an instruction of their own, and a part of one.
  constexpr int64_t rows = 19;
  std::vector<float> repeated;
  for (int64_t row = 0; row < rows; ++row) repeated.insert(repeated.end(), values.begin(), values.end());
  const Array given({rows * 7}, repeated);
  const Tensor x = parameter(given.type());
  for (const char* device : {"cpu", "reference"}) {
    const std::vector<double> got =
        values_of(run_once(*open_backend({.device = device}), {{{x}, {rounded(x)}}}, {given})[0]);
    for (int64_t row = 0; row < rows; ++row) {
      EXPECT_THAT(std::span(got).subspan(row * 7, 7),
                  ElementsAre(256, 260, 258, -260, INFINITY, -INFINITY, ::testing::IsNan()));
    }
  }
}

TEST(Bfloat16, IsForProductsAndTheActivationsBetweenThem) {
  const std::vector p{parameter({DType::float32, {4, 9}}), parameter({DType::float32, {9, 9}}),
                      parameter({DType::float32, {9, 9}})};
  const Tensor logits = matmul(relu(matmul(p[0], p[1])), p[2]);
  const Tensor gradient = grad(sum(square(softmax(logits))), p[1]);
  const Graph graph = optimize({p, {logits, gradient}}, {.compute_type = DType::bfloat16});
  for (const Node* node : graph.nodes()) {
    EXPECT_TRUE(node->op != Op::Dot || node->operands[0].dtype() == DType::bfloat16);
    EXPECT_TRUE(node->op != Op::Softmax || node->operands[0].node().op == Op::Dot);
  }
  // Neither result has been rounded.
  for (const Tensor& result : graph.results) EXPECT_EQ(result.node().op, Op::Dot);
}

TEST(Bfloat16, IsNotForTheStepsOfAnActivationThatIsComputedAgain) {
  const std::vector p{floats({4, 9}), floats({9, 9}), floats({9}), floats({9, 9})};
  const Tensor z = matmul(p[0], p[1]) + p[2];
  const Tensor gradient = grad(sum(square(matmul((z * 0.5) * (erf(z * 0.7) + 1), p[3]))), p[1]);
  const auto forward_roundings = [&](bool recomputes) {
    const Graph graph =
        optimize({p, {gradient}}, {.compute_type = DType::bfloat16, .recomputes_activations = recomputes});
    return std::ranges::count_if(graph.nodes(), [](const Node* node) {
      return node->origin.phase == Phase::forward && node->types[0].dtype == DType::bfloat16 &&
             node->operands[0].node().op != Op::Parameter;
    });
  };
  // Only z and the activation's result are left.
  EXPECT_EQ(forward_roundings(true), 2);
  EXPECT_EQ(forward_roundings(false), 5);
}

TEST(Bfloat16, CannotBeAskedForByHand) {
  EXPECT_THAT(error_of([] { cast(scalar(1), DType::bfloat16); }), HasSubstr("set the trainer's precision"));
  const Array halves(TensorType{DType::bfloat16, {1}});
  EXPECT_THAT(error_of([&] { Dataset(halves, halves); }), HasSubstr("use float32"));
}

TEST(Bfloat16, MultipliesLargeMatricesAsTheReferenceDoes) {
  const std::vector arguments{random_floats({520, 360}, 0), random_floats({360, 360}, 1)};
  const std::vector p{parameter(arguments[0].type()), parameter(arguments[1].type())};
  const std::unique_ptr<Backend> cpu = open_backend({.device = "cpu"});
  const Program program{optimize({p, {matmul(p[0], p[1])}}, {.compute_type = DType::bfloat16})};
  const Program of_rounded{{p, {matmul(rounded(p[0]), rounded(p[1]))}}};
  EXPECT_EQ(first_difference(run_once(*cpu, program, arguments), run_once(*cpu, of_rounded, arguments), 1e-4, 1), "");
}

Trainer trainer_for(const Model& model, const std::string& device, std::optional<Precision> precision,
                    int64_t replicas = 1) {
  const WarningScope quiet([](const std::string& /*text*/) {});
  return Trainer(model, {.optimizer = sgd(0.05),
                         .loss = SparseCategoricalCrossentropy{.from_logits = true},
                         .metrics = {{metric_named("accuracy")}},
                         .hardware = {.device = device, .replicas = replicas, .precision = precision}});
}

TEST_P(InBfloat16, LabelsAndTokenIdsAbove256Survive) {
  // Each id predicts itself. As floats, the odd ones would be rounded to even ones.
  constexpr int64_t count = 300;
  std::vector<float> ids(count);
  std::vector<float> identity(count * count);
  for (int64_t i = 0; i < count; ++i) {
    ids[i] = static_cast<float>(i);
    identity[i * (count + 1)] = 4;
  }
  Model model = sequential({1}, {Embedding{count, count}, Flatten{}, Dense{.units = count, .use_bias = false}});
  for (const WeightInfo& weight : model.weights()) model.set_weight(weight.name, Array({count, count}, identity));
  const Dataset data(Array({count, 1}, ids), Array({count}, ids));
  const History history = trainer_for(model, GetParam(), Precision::bfloat16).fit(data, {.batch_size = 100});
  EXPECT_EQ(history.epochs[0].at("accuracy"), 1);
}

TEST_P(InBfloat16, TrainingStaysCloseToFloat32OnAnyReplicas) {
  const Dataset data(random_floats({40, 8, 8, 3}, 0), random_labels(40, 4, 1));
  const auto losses = [&](const std::string& device, Precision precision, int64_t replicas) {
    const Model model = sequential({8, 8, 3}, {Conv2D{8, 3}, BatchNormalization{}, ReLU{}, Conv2D{8, 3}, ReLU{},
                                               MaxPooling2D{}, Flatten{}, Dense{16, Activation::tanh}, Dense{4}});
    return trainer_for(model, device, precision, replicas).fit(data, {.epochs = 3, .batch_size = 20}).step_losses;
  };
  const std::vector<float> expected = losses("reference", Precision::float32, 1);
  for (const int64_t replicas : {1, 3}) {
    const std::vector<float> got = losses(GetParam(), Precision::bfloat16, replicas);
    EXPECT_THAT(got, ::testing::Pointwise(::testing::FloatNear(0.02), expected));
    EXPECT_THAT(got, ::testing::Not(::testing::Pointwise(::testing::FloatNear(1e-5), expected)));
  }
}

TEST(Policies, TurnOnBfloat16ButForTheLayersThatSayFloat32) {
  const auto model_with = [](Policy first, Policy second) {
    Model model = sequential({1}, {Layer(Dense{.units = 1, .use_bias = false}, {.policy = first}),
                                   Layer(Dense{.units = 1, .use_bias = false}, {.policy = second})});
    model.set_weight("dense/kernel", Array({1, 1}, std::vector{1.0F}));
    model.set_weight("dense_1/kernel", Array({1, 1}, std::vector{259.0F}));
    return model;
  };
  const auto output = [](const Model& model, std::optional<Precision> precision = {}) {
    return trainer_for(model, "cpu", precision).predict(Dataset(Array({1, 1}, std::vector{257.0F})))[0].at(0);
  };
  using enum Policy;
  EXPECT_EQ(output(model_with(float32, float32)), 257 * 259);
  EXPECT_EQ(output(model_with(float32, float32), Precision::bfloat16), 256 * 260);
  EXPECT_EQ(output(model_with(mixed_bfloat16, mixed_bfloat16)), 256 * 260);
  EXPECT_EQ(output(model_with(mixed_bfloat16, float32)), 256 * 259);
  EXPECT_EQ(output(model_with(mixed_bfloat16, mixed_bfloat16), Precision::float32), 257 * 259);
  EXPECT_EQ(output(model_with(mixed_float16, mixed_float16)), find_device("cpu").has_bfloat16 ? 256 * 260 : 257 * 259);
}

TEST(Policies, SayWhatTheDeviceLacksAndWhatStandsInForFloat16) {
  const auto notes_on = [](Policy policy) {
    std::string notes;
    const WarningScope scope([&](const std::string& text) { notes += text; });
    const Trainer trainer(sequential({1}, {Layer(Dense{1}, {.policy = policy})}), {.hardware = {.device = "cpu"}});
    return notes;
  };
  EXPECT_EQ(notes_on(Policy::float32), "");
  if (find_device("cpu").has_bfloat16) {
    EXPECT_EQ(notes_on(Policy::mixed_bfloat16), "");
    EXPECT_THAT(notes_on(Policy::mixed_float16), HasSubstr("for which bfloat16 is used"));
  } else {
    EXPECT_THAT(notes_on(Policy::mixed_bfloat16), HasSubstr("no instructions for bfloat16"));
    EXPECT_THAT(notes_on(Policy::mixed_float16), HasSubstr("for which float32 is used"));
  }
}

}  // namespace
}  // namespace fulltilt::test
