// A pass may keep what it computes from the weights. These tests change the weights in each way that a user can.
#include "check/agreement.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

class ChangingWeights : public ::testing::TestWithParam<int64_t> {
 protected:
  Trainer trainer_on(const std::string& device, int64_t steps_per_execution = automatic,
                     Precision precision = Precision::float32) const {
    return Trainer(
        model, {.optimizer = sgd(0.05),
                .loss = SparseCategoricalCrossentropy{.from_logits = true},
                .hardware = {.device = device, .steps_per_execution = steps_per_execution, .precision = precision}});
  }

  void expect_right_predictions(Trainer& trainer) const {
    EXPECT_EQ(first_difference(trainer.predict(data, pass), trainer_on("reference").predict(data, pass), 1e-5), "");
  }

  Model model = sequential({5, 5, 20}, {Conv2D{72, 3}, BatchNormalization{.momentum = 0.5},
                                        Dense{130, Activation::relu}, GlobalAveragePooling2D{}, Dense{3}});
  /// The last batch is short.
  Dataset data{random_floats({(4 * GetParam()) + 1, 5, 5, 20}, 1), random_labels((4 * GetParam()) + 1, 3, 1)};
  PassOptions pass{.batch_size = GetParam()};
};
// Batches that oneDNN takes, and those that generated kernels do.
INSTANTIATE_TEST_SUITE_P(, ChangingWeights, ::testing::Values(2, 8));

TEST_P(ChangingWeights, ReachThePredictionAfterThem) {
  Trainer trainer = trainer_on("cpu");
  expect_right_predictions(trainer);
  for (const WeightInfo& weight : model.weights()) {
    SCOPED_TRACE(weight.name);
    Array changed = model.weight(weight.name);
    for (float& value : changed.mutable_values<float>()) value = (1.5F * value) + 0.01F;
    model.set_weight(weight.name, changed);
    expect_right_predictions(trainer);
  }
  trainer.fit(data, {.batch_size = GetParam()});
  expect_right_predictions(trainer);
}

TEST_P(ChangingWeights, ReachTheRestOfAPassThatACallbackChanges) {
  const WeightInfo kernel = model.weights()[0];
  const auto outputs_on = [&](const std::string& device) {
    model.set_weight(kernel.name, random_floats(kernel.shape, 1));
    const auto change = [&](Pass& /*pass*/) { model.set_weight(kernel.name, random_floats(kernel.shape, 2)); };
    return trainer_on(device).predict(data,
                                      {.batch_size = GetParam(), .callbacks = {{.on_step = change, .interval = 3}}});
  };
  EXPECT_EQ(first_difference(outputs_on("cpu"), outputs_on("reference"), 1e-5), "");
}

TEST_P(ChangingWeights, ReachEachEpochsValidation) {
  int epochs = 0;
  const Callback compare{.on_epoch_end = [&](Training& training) {
    ++epochs;
    EXPECT_NEAR(training.logs().at("val_loss"), trainer_on("reference").evaluate(data, pass).logs.at("loss"), 1e-5);
  }};
  // The large training batch leaves validation memory to keep its values in.
  const Dataset training(random_floats({256, 5, 5, 20}, 2), random_labels(256, 3, 2));
  trainer_on("cpu").fit(
      training,
      {.epochs = 3, .batch_size = 256, .validation = data, .validation_options = pass, .callbacks = {compare}});
  EXPECT_EQ(epochs, 3);
}

TEST_P(ChangingWeights, GiveTheSameBitsAtAnyStepsPerExecution) {
  for (const Precision precision : {Precision::float32, Precision::bfloat16}) {
    const WarningScope quiet([](const std::string& /*text*/) {});
    const std::vector<Array> expected = trainer_on("cpu", 1, precision).predict(data, pass);
    for (const int64_t steps : {3, 100}) {
      Trainer trainer = trainer_on("cpu", steps, precision);
      for (int call = 0; call < 2; ++call) EXPECT_TRUE(trainer.predict(data, pass) == expected) << steps;
    }
  }
}

}  // namespace
}  // namespace fulltilt::test
