// Each remedy, alone and with the others, must give the results of a plain run on the reference device.
#include "check/agreement.h"
#include "core/random.h"
#include "device/open_backend.h"
#include "testing.h"
#include "train/pass.h"

namespace fulltilt::test {
namespace {

using Remedied = OnEachDevice;
FULLTILT_ON_EACH_DEVICE(Remedied);

/// It has a skip connection, random numbers, and a weight that is large enough to be sharded and does not divide.
Model residual_model(bool normalizes) {
  const Symbol images = input({8, 8, 3});
  Symbol x = Layer(Conv2D{.filters = 5, .kernel_size = 3, .padding = Padding::same})(images);
  for (int block = 0; block < 2; ++block) {
    Symbol y = Layer(Conv2D{.filters = 5, .kernel_size = 3, .padding = Padding::same, .use_bias = false})(x);
    y = normalizes ? Layer(BatchNormalization{})(y) : Layer(LayerNormalization{})(y);
    x = Layer(Add{})({x, Layer(Dropout{0.2})(Layer(Activation::tanh)(y))});
  }
  x = Layer(Dense{13, Activation::tanh})(Layer(Flatten{})(x));
  return {{images}, {Layer(Dense{3})(x)}};
}

struct Outcome {
  std::vector<Array> weights;
  std::vector<Array> slots;
  Logs logs;
  std::vector<Array> predictions;
};

Outcome train_with(const Remedies& remedies, bool normalizes, const HardwareOptions& hardware) {
  constexpr int64_t batch_size = 14;
  const Dataset data(random_floats({33, 8, 8, 3}, 1), random_labels(33, 3, 2));
  const Model model = residual_model(normalizes);
  TrainerParts parts(model,
                     {.optimizer = parse_optimizer("sgd,momentum=0.9,global_clipnorm=1,weight_decay=0.1"),
                      .loss = SparseCategoricalCrossentropy{.from_logits = true},
                      .metrics = {{metric_named("accuracy"), {"auc", {}, roc_auc(true)}}},
                      .hardware = hardware},
                     open_backend(hardware));
  parts.planner().adopt({batch_size, remedies, parts.config().device().precision});
  Runner training(parts, Task::train, data,
                  {.batch_size = batch_size, .augmentation = parse_augmentation("flip,mixup")});
  Outcome outcome{.logs = evaluate_pass(training, {}).logs};
  outcome.weights = weights_of(model);
  for (const auto& entry : model.contents().optimizer_state()) outcome.slots.push_back(entry.second);
  Runner prediction(parts, Task::predict, data, {.batch_size = 20});
  outcome.predictions = predict_pass(prediction, {}, data.count());
  return outcome;
}

void expect_close(const Outcome& got, const Outcome& expected, double tolerance) {
  EXPECT_EQ(first_difference(got.weights, expected.weights, tolerance, 1), "");
  EXPECT_EQ(first_difference(got.slots, expected.slots, tolerance, 1), "");
  EXPECT_EQ(first_difference(got.predictions, expected.predictions, 5 * tolerance, 1), "");
  EXPECT_NEAR(got.logs.at("loss"), expected.logs.at("loss"), tolerance);
  EXPECT_NEAR(got.logs.at("auc"), expected.logs.at("auc"), 10 * tolerance);
}

TEST_P(Remedied, ARunIsTheSameToRounding) {
  const Outcome expected = train_with({}, false, {.device = "reference"});
  for (const auto& [replicas, remedies] :
       std::vector<std::pair<int64_t, Remedies>>{{1, {.staging_limit = 0, .rematerialization_fraction = 0.75}},
                                                 {3, {0, 1, true, 2}},
                                                 {3, {0, 1, true, 1, true}},
                                                 {2, {0, 0, true, 2, true}}}) {
    SCOPED_TRACE(replicas + remedies.microbatches);
    expect_close(train_with(remedies, false, {.device = GetParam(), .replicas = replicas}), expected, 2e-5);
  }
}

TEST_P(Remedied, BatchStatisticsAreUpdatedOnceThoughTheyAreComputedAgain) {
  const Outcome expected = train_with({}, true, {.device = "reference"});
  expect_close(train_with({.rematerialization_fraction = 1, .shards_optimizer = true}, true,
                          {.device = GetParam(), .replicas = 2}),
               expected, 2e-5);
}

TEST(Remedies, WorkOnARecurrenceWithOptimizersThatTakeNormsOrDoNotStartAtZero) {
  const Dataset data(random_floats({12, 4, 3}, 1), random_floats({12, 2}, 2));
  const auto trained = [&](const char* optimizer, const Remedies& remedies, int64_t replicas) {
    // The recurrent kernel is large enough to be sharded, and does not divide.
    const Model model = sequential({4, 3}, {LSTM{.units = 34, .dropout = 0.2}, Dense{2}});
    const HardwareOptions hardware{.device = "reference", .replicas = replicas};
    TrainerParts parts(model,
                       {.optimizer = parse_optimizer(optimizer), .loss = MeanSquaredError{}, .hardware = hardware},
                       open_backend(hardware));
    parts.planner().adopt({6, remedies, Precision::float32});
    Runner training(parts, Task::train, data, {.batch_size = 6});
    evaluate_pass(training, {});
    return weights_of(model);
  };
  for (const char* optimizer : {"lamb,epsilon=1e-3", "adafactor,learning_rate=0.1", "adagrad,learning_rate=0.1"}) {
    const std::vector<Array> expected = trained(optimizer, {}, 1);
    for (const Remedies& remedies : {Remedies{0, 1, true, 2}, Remedies{0, 0, true, 1, true}})
      EXPECT_EQ(first_difference(trained(optimizer, remedies, 3), expected, 2e-6, 1), "") << optimizer;
  }
}

TEST(Remedies, WorkInBfloat16) {
  const HardwareOptions hardware{.device = "cpu", .replicas = 2, .precision = Precision::bfloat16};
  const Outcome expected = train_with({}, false, hardware);
  expect_close(train_with({0, 1, true, 2}, false, hardware), expected, 1e-2);
  expect_close(train_with({0, 1, true, 1, true}, false, hardware), expected, 1e-2);
}

TEST(Remedies, AnyMixOfThemAgreesOnTheReference) {
  const Outcome expected = train_with({}, false, {.device = "reference"});
  for (uint64_t seed = 0; seed < 4; ++seed) {
    Random random(seed, "remedies");
    const Remedies remedies{.rematerialization_fraction = 0.25 * static_cast<double>(random.below(5)),
                            .shards_optimizer = random.below(2) == 0,
                            .microbatches = 1 + random.below(15),
                            .shards_weights = seed % 2 == 0};
    SCOPED_TRACE(seed);
    expect_close(train_with(remedies, false, {.device = "reference", .replicas = 1 + random.below(4)}), expected, 2e-6);
  }
}

TEST_P(Remedied, AccumulationDecaysTheWeightsAndAdvancesTheScheduleOncePerUpdate) {
  // The inputs are zero, so the kernel has no gradient and only decays.
  const Model model = sequential({2}, {Layer(Dense{1}, {"dense"})});
  const double before = model.weight("dense/kernel").at(0);
  Optimizer optimizer = parse_optimizer("sgd,weight_decay=0.5");
  optimizer.learning_rate = 0.4;
  optimizer.schedule = parse_schedule("exponential,decay_steps=1,decay_to=0.5");
  Trainer trainer(
      model, {.optimizer = optimizer, .loss = MeanSquaredError{}, .hardware = {.device = GetParam(), .replicas = 1}});
  const Dataset data(Array(TensorType{DType::float32, {16, 2}}), random_floats({16, 1}, 1));
  const History history = trainer.fit(data, {.batch_size = 8, .accumulate = 4});
  EXPECT_THAT(history.plan.remedies, ElementsAre(HasSubstr("4 parts of 2")));
  EXPECT_EQ(history.progress.steps, 2);
  EXPECT_NEAR(history.epochs[0].at("learning_rate"), 0.1, 1e-7);
  EXPECT_NEAR(model.weight("dense/kernel").at(0), before * (1 - (0.5 * 0.4)) * (1 - (0.5 * 0.2)), 1e-6);
}

TEST_P(Remedied, WithBatchNormalizationAnAccumulatedStepIsTheMeanOfItsPartsOwnSteps) {
  const Array x = random_floats({8, 4}, 1);
  const Array y = random_floats({8, 2}, 2);
  const auto step = [&](const std::string& device, int64_t first, int64_t count, int64_t parts) {
    const Model model = sequential({4}, {Dense{5}, BatchNormalization{.momentum = 0.5}, Dense{2}});
    Trainer(model, {.optimizer = sgd(0.3), .loss = MeanSquaredError{}, .hardware = {.device = device, .replicas = 1}})
        .fit({x.row_range(first, count), y.row_range(first, count)},
             {.batch_size = count, .shuffle = false, .accumulate = parts});
    return weights_of(model);
  };
  const std::vector<Array> whole = step(GetParam(), 0, 8, 2);
  const std::vector<Array> first = step("reference", 0, 4, 1);
  const std::vector<Array> second = step("reference", 4, 4, 1);
  for (size_t i = 0; i < whole.size(); ++i) {
    for (int64_t j = 0; j < whole[i].size(); ++j)
      EXPECT_NEAR(whole[i].at(j), (first[i].at(j) + second[i].at(j)) / 2, 1e-5) << i;
  }
}

}  // namespace
}  // namespace fulltilt::test
