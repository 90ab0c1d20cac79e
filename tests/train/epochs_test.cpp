// Epochs of a given number of steps, passes with callbacks, borrowed arrays, and metrics that count.
#include "testing.h"

namespace fulltilt::test {
namespace {

using Epochs = OnEachDevice;
FULLTILT_ON_EACH_DEVICE(Epochs);

Dataset examples() { return {random_floats({50, 4}, 1), random_labels(50, 2, 2)}; }

Model classifier() {
  return sequential({4}, {Dense{5, Activation::tanh}, Dropout{0.2}, Dense{1, Activation::sigmoid}});
}

Trainer trainer_of(const Model& model, const std::string& device) {
  return Trainer(model, {.optimizer = adam(0.05),
                         .loss = BinaryCrossentropy{},
                         .metrics = {{metric_named("auc"), metric_named("recall")}},
                         .hardware = {.device = device}});
}

TEST_P(Epochs, ThatShareAPassResumeExactlyWithTheirTallies) {
  for (const Dataset& data : {examples(), as_stream(examples(), 5)}) {
    FitOptions options{
        .epochs = 5, .batch_size = data.is_stream() ? std::nullopt : std::optional(5), .steps_per_epoch = 4};
    const WarningScope quiet(
        [](const std::string& message) { EXPECT_THAT(message, HasSubstr("ran out after 2 of the 4")); });
    const Model whole = classifier();
    const History expected = trainer_of(whole, GetParam()).fit(data, options);
    EXPECT_EQ(expected.progress.steps, 4 + 4 + 2 + 4 + 4);

    options.run = {scratch_folder(), ExistingRun::resume};
    options.steps = 15;
    trainer_of(classifier(), GetParam()).fit(data, options);
    options.steps.reset();
    const Model resumed = classifier();
    EXPECT_EQ(trainer_of(resumed, GetParam()).fit(data, options).epochs, expected.epochs);
    EXPECT_EQ(weights_of(resumed), weights_of(whole));
  }
}

TEST_P(Epochs, OfPredictionCallBackOnTimeAndCanStop) {
  Trainer trainer = trainer_of(classifier(), GetParam());
  const Array all = trainer.predict(examples(), {4})[0];
  std::vector<int64_t> steps;
  const PassCallback note{.on_step =
                              [&](Pass& pass) {
                                steps.push_back(pass.steps());
                                EXPECT_EQ(pass.outputs(3)[0], all.row_range(3, pass.examples() - 3));
                              },
                          .interval = 5};
  trainer.predict(examples(), {.batch_size = 4, .callbacks = {note}});
  EXPECT_THAT(steps, ElementsAre(5, 10, 13));
  const PassCallback stop{.on_step = [](Pass& pass) { pass.stop(); }, .interval = 3};
  EXPECT_EQ(trainer.predict(examples(), {.batch_size = 4, .callbacks = {stop}})[0], all.row_range(0, 12));
}

TEST_P(Epochs, SeeWhatABorrowedArrayHoldsAtEachCall) {
  const auto values = std::make_shared<std::array<float, 4>>();
  const Array borrowed = Array::borrow({DType::float32, {1, 4}}, values);
  Trainer trainer(sequential({4}, {ReLU{}}), {.hardware = {.device = GetParam()}});
  for (const float value : {1.0F, 2.0F}) {
    values->fill(value);
    EXPECT_THAT(values_of(trainer.predict(Dataset(borrowed))[0]), ::testing::Each(value));
  }
  Array copy = Array::borrow({DType::float32, {1, 4}}, values);
  copy.mutable_values<float>()[0] = 9;
  EXPECT_EQ(values->front(), 2);
}

TEST(Lambdas, TrainButAreRefusedBeforeARunThatCouldNotSaveThem) {
  const Model model = sequential({4}, {Dense{1}, Lambda{[](const std::vector<Tensor>& x) { return sigmoid(x[0]); }}});
  Trainer trainer = trainer_of(model, "reference");
  const History history = trainer.fit(examples(), {.epochs = 5});
  EXPECT_LT(history.epochs.back().at("loss"), history.epochs.front().at("loss"));
  EXPECT_THAT(error_of([&] { trainer.fit(examples(), {.run = RunOptions{scratch_folder()}}); }),
              HasSubstr("is a Lambda"));
  EXPECT_THAT(error_of([&] { model.save(scratch_folder() / "model.keras"); }), HasSubstr("is a Lambda"));
}

TEST(Predictions, NeedARowForEachExample) {
  Trainer trainer(sequential({4}, {Lambda{[](const std::vector<Tensor>& x) { return sum(x[0]); }}}),
                  {.hardware = {.device = "reference"}});
  EXPECT_THAT(error_of([&] { trainer.predict(examples()); }), HasSubstr("not a row for each"));
}

}  // namespace
}  // namespace fulltilt::test
