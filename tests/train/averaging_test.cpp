#include "testing.h"

namespace fulltilt::test {
namespace {

class Averaging : public OnEachDevice {
 protected:
  static Model new_model() { return sequential({3}, {Dense{4, Activation::tanh}, Dense{2}}); }
  static Trainer trainer_of(const Model& model, const Optimizer& optimizer) {
    return Trainer(model, {.optimizer = optimizer, .loss = MeanSquaredError{}, .hardware = {.device = GetParam()}});
  }

  const Dataset data{random_floats({48, 3}, 1), random_floats({48, 2}, 2)};
};
FULLTILT_ON_EACH_DEVICE(Averaging);

TEST_P(Averaging, LeavesTheRunningMeanOfThePlainRunsWeights) {
  constexpr double share = 0.3;
  const Model plain = new_model();
  std::vector<double> expected(12);
  const auto add_to_mean = [&](Training& training) {
    const double pull = 1 / (1 + (share * static_cast<double>(training.progress().steps - 1)));
    const std::vector<double> iterate = values_of(plain.weight("dense/kernel"));
    for (size_t i = 0; i < expected.size(); ++i) expected[i] += pull * (iterate[i] - expected[i]);
  };
  Optimizer optimizer = adamw(0.05, 0.1);
  const History of_plain =
      trainer_of(plain, optimizer).fit(data, {.epochs = 2, .batch_size = 8, .callbacks = {{.on_step = add_to_mean}}});

  optimizer.averaging = share;
  const Model averaged = new_model();
  Trainer trainer = trainer_of(averaged, optimizer);
  const History history = trainer.fit(data, {.epochs = 2, .batch_size = 8, .validation = data});
  EXPECT_THAT(history.step_losses, testing::Pointwise(testing::FloatNear(1e-5), of_plain.step_losses));
  EXPECT_THAT(values_of(averaged.weight("dense/kernel")), testing::Pointwise(testing::DoubleNear(1e-5), expected));
  EXPECT_NEAR(history.epochs.back().at("val_loss"), trainer_of(averaged, sgd()).evaluate(data).logs.at("loss"), 1e-5);
}

TEST_P(Averaging, RateFactorsScaleEachWeightsUpdate) {
  const auto change_in = [&](const std::string& weight, std::map<std::string, double> factors) {
    const Model model = new_model();
    const double before = model.weight(weight).at(0);
    trainer_of(model, {.rule = Sgd{}, .learning_rate = 0.1, .weight_decay = 0.5, .rate_factors = std::move(factors)})
        .fit(data, {.steps = 1});
    return model.weight(weight).at(0) - before;
  };
  EXPECT_NEAR(change_in("dense/kernel", {{"dense/kernel", 3}}), 3 * change_in("dense/kernel", {}), 1e-6);
  EXPECT_EQ(change_in("dense_1/kernel", {{"dense/kernel", 3}}), change_in("dense_1/kernel", {}));
  EXPECT_THAT(error_of([&] { change_in("dense/kernel", {{"dense/kernal", 3}}); }), HasSubstr("dense/kernal"));
}

}  // namespace
}  // namespace fulltilt::test
