#include <cmath>

#include "nn/scores.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

/// A run whose one weight falls by the learning rate at every step, and whose loss in each epoch is as scripted.
class Callbacks : public OnEachDevice {
 protected:
  History fit(const std::vector<float>& losses, std::vector<Callback> callbacks, int64_t steps_per_epoch = 1) {
    const auto step = [](Step& own, const Batch& batch) {
      own.apply({full({1, 1}, 1)});
      own.log("loss", batch.x);
      own.log("accuracy", -batch.x);
    };
    const Dataset data([&losses, steps_per_epoch, epoch = size_t{0}]() mutable -> BatchReader {
      return [loss = losses.at(epoch++), left = steps_per_epoch]() mutable {
        return left-- > 0 ? std::optional(Examples{{Array({1, 1}, std::vector{loss})}}) : std::nullopt;
      };
    });
    Trainer trainer(
        model, {.optimizer = sgd(1), .train_step = step, .hardware = {.device = GetParam(), .steps_per_execution = 4}});
    return trainer.fit(data, {.epochs = std::ssize(losses), .callbacks = std::move(callbacks)});
  }
  double weight() const { return model.weight("dense/kernel").at(0); }

  Model model = sequential({1}, {Dense{.units = 1, .use_bias = false, .kernel_initializer = Initializer::zeros}});
};
FULLTILT_ON_EACH_DEVICE(Callbacks);

TEST_P(Callbacks, RunInOrderAndOnTime) {
  std::vector<std::string> events;
  const auto note = [&](const std::string& name) {
    return [&events, name](Training& training) { events.push_back(name + std::to_string(training.progress().steps)); };
  };
  const Callback noting{.on_train_begin = note("begin"),
                        .on_epoch_begin = note("epoch"),
                        .on_step = note("step"),
                        .interval = 3,
                        .on_epoch_end = note("end of epoch"),
                        .on_train_end = note("end")};
  fit({1, 1}, {noting}, 5);
  EXPECT_THAT(events, ElementsAre("begin0", "epoch0", "step3", "end of epoch5", "epoch5", "step6", "step9",
                                  "end of epoch10", "end10"));
}

TEST_P(Callbacks, ConvergenceDropsTheRateThenStopsAndKeepsTheBestEpoch) {
  // The fourth and the sixth epoch are the best so far, but by less than the tolerance.
  const History history = fit({10, 8, 9, 7.95, 8, 7.9, 1, 1},
                              {stop_at_convergence({{"loss"}, /*patience=*/2, /*tolerance=*/0.05, /*rate_drops=*/1})});
  EXPECT_EQ(history.epochs.size(), 6);
  EXPECT_EQ(history.kept_epoch, 6);
  EXPECT_EQ(weight(), -4.5);
  EXPECT_EQ(fit({3, 2, 4, 5, 1}, {stop_at_convergence({{"accuracy"}, /*patience=*/2})}).kept_epoch, 2);
  EXPECT_EQ(weight(), -6.5);
}

TEST_P(Callbacks, SeeAndChangeTheWeightsAndTheLearningRate) {
  std::vector<double> seen;
  const auto meddle = [&](Training& training) {
    seen.push_back(weight());
    if (training.progress().steps == 3) model.set_weight("dense/kernel", Array({1, 1}, std::vector{100.0F}));
    if (training.progress().steps == 6) training.set_learning_rate(10);
    if (training.progress().steps == 9) training.stop();
  };
  EXPECT_EQ(fit({1}, {{.on_step = meddle, .interval = 3}}, 20).progress.steps, 9);
  EXPECT_THAT(seen, ElementsAre(-3, 97, 67));
  EXPECT_EQ(model.settings().optimizer.value_or(Optimizer{}).learning_rate, 10);
}

TEST_P(Callbacks, ThatThrowLeaveTheWeightsSoFarInTheModel) {
  const Callback failing{.on_step = [](Training& /*training*/) { throw Error("on purpose"); }, .interval = 6};
  EXPECT_EQ(error_of([&] { fit({1}, {failing}, 20); }), "on purpose");
  EXPECT_EQ(weight(), -6);
}

TEST_P(Callbacks, EarlyStoppingWaitsOutItsPatienceAndRestoresTheBest) {
  for (const std::string metric : {"loss", "accuracy"}) {
    const double start = weight();
    const History history =
        fit({5, 4, 4.5, 3, 2.95F, 3.5, 1, 1},
            {early_stopping({.monitor = {metric}, .patience = 2, .min_delta = 0.1, .restore_best_weights = true})});
    EXPECT_EQ(history.epochs.size(), 6);
    EXPECT_EQ(weight(), start - 4);
  }
}

TEST_P(Callbacks, APlateauLowersTheRateDownToItsFloor) {
  const History history =
      fit({5, 5, 5, 5, 5, 5, 5, 5, 5, 5, 5},
          {reduce_lr_on_plateau({.monitor = {"loss"}, .factor = 0.5, .patience = 2, .cooldown = 2, .min_lr = 0.1875})});
  std::vector<double> rates;
  for (const Logs& logs : history.epochs) rates.push_back(logs.at("learning_rate"));
  EXPECT_THAT(rates, ElementsAre(1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.1875, 0.1875));
}

TEST_P(Callbacks, OnlyTheBestModelIsKept) {
  const std::filesystem::path path = scratch_folder() / "best.keras";
  fit({5, 3, 4, 6}, {model_checkpoint({.path = path, .only_best = Monitor{"loss"}})});
  EXPECT_EQ(load_model(path).weight("dense/kernel").at(0), -2);
}

TEST_P(Callbacks, AMissingMetricIsNamed) {
  EXPECT_THAT(error_of([&] { fit({1}, {early_stopping()}); }),
              HasSubstr("no metric 'val_loss' to monitor without validation data"));
  EXPECT_THAT(error_of([&] { early_stopping({.monitor = {"flavour"}}); }), HasSubstr("should rise or fall"));
}

TEST(Monitors, KnowWhichWayEveryNamedMetricShouldGo) {
  const auto expect_known = [](const auto& table) {
    for (const auto& entry : table) {
      const Monitor monitor{"val_" + std::string(entry.first)};
      EXPECT_NO_THROW(early_stopping({.monitor = monitor})) << monitor.name;
    }
  };
  expect_known(metric_names());
  expect_known(statistic_names());
}

TEST_P(Callbacks, ALossThatIsNotANumberStopsTheRunAtItsStep) {
  EXPECT_THAT(error_of([&] { fit({1, NAN}, {}, 6); }), HasSubstr("the loss became NaN at step 7"));
}

}  // namespace
}  // namespace fulltilt::test
