#include <cmath>

#include "testing.h"

namespace fulltilt::test {
namespace {

Model tiny_classifier() { return sequential({4}, {Dense{3, Activation::softmax}}); }

std::string error_of_fit(const Dataset& data, TrainerOptions options = {}, const FitOptions& fit = {}) {
  options.optimizer = options.optimizer.value_or(sgd());
  if (!options.loss) options.loss = SparseCategoricalCrossentropy{};
  options.hardware.device = "reference";
  return error_of([&] { Trainer(tiny_classifier(), options).fit(data, fit); });
}

const Array features = random_floats({3, 4}, 1);
const Array labels({3}, std::vector{0, 1, 2});

TEST(TrainerErrors, NameALabelThatIsOutOfRange) {
  for (const float label : {3.0F, -1.0F, 1.5F, NAN}) {
    const Dataset data(features, Array({3}, std::vector{0.0F, 1.0F, label}));
    EXPECT_THAT(error_of_fit(data),
                ::testing::ContainsRegex("example 2 has the label .*out of range: the model has 3 classes"));
    EXPECT_THAT(error_of_fit(as_stream(data, 2)), HasSubstr("batch 1: example 0 has the label"));
    EXPECT_THAT(error_of_fit({features, labels}, {}, {.validation = data}), HasSubstr("example 2 has the label"));
  }
  EXPECT_THAT(
      error_of_fit({features, Array({3, 3}, std::vector{0, 1, 0, 0, 2, 0, 0, 0, 1})}, {.loss = BinaryCrossentropy{}}),
      HasSubstr("example 1 has the label 2"));
}

TEST(TrainerErrors, NameAWrongShape) {
  EXPECT_THAT(error_of_fit({random_floats({3, 5}, 1), labels}),
              HasSubstr("shape [5], but the model's input 'input_layer' takes [4]"));
  EXPECT_THAT(error_of_fit({features, random_floats({3, 3}, 1)}),
              HasSubstr("for one-hot targets, use categorical_crossentropy"));
  EXPECT_THAT(error_of_fit({features, labels}, {.loss = CategoricalCrossentropy{}}),
              HasSubstr("use sparse_categorical_crossentropy"));
  EXPECT_THAT(error_of_fit({features, labels}, {.loss = MeanSquaredError{}}),
              HasSubstr("each of the model's outputs has [3]"));
  EXPECT_THAT(error_of_fit(Dataset(features)), HasSubstr("no targets"));
  EXPECT_THAT(error_of_fit(Dataset(Examples{{features, features}, {labels}})),
              HasSubstr("1 input(s), but was given 2"));
}

TEST(TrainerErrors, NameASettingThatCannotBeHonoured) {
  const Dataset data(features, labels);
  EXPECT_THAT(error_of_fit(data, {}, {.batch_size = -1}), HasSubstr("batch size must be at least 1"));
  EXPECT_THAT(error_of_fit(data, {}, {.epochs = -1}), HasSubstr("epochs must be"));
  EXPECT_THAT(error_of_fit(data, {}, {.class_weight = {{1, -2.0}}}), HasSubstr("a number from 0"));
  EXPECT_THAT(error_of_fit(as_stream(data, 2), {}, {.batch_size = 2}), HasSubstr("brings its own batches"));
  EXPECT_THAT(error_of_fit(as_stream(data, 2), {.optimizer = Optimizer{.schedule = Schedule{Decay::cosine}}}),
              HasSubstr("length is unknown"));
  EXPECT_THAT(error_of_fit(data, {.optimizer = adam(-1)}), HasSubstr("learning rate must be 0 or more"));
  EXPECT_THAT(error_of([&] { Trainer(tiny_classifier()).fit(data); }), HasSubstr("there is no optimizer"));
  EXPECT_THAT(error_of([&] { Trainer(tiny_classifier()).evaluate(data); }), HasSubstr("there is no loss"));
  EXPECT_THAT(error_of([&] { Trainer(tiny_classifier(), {.hardware = {.device = "abacus"}}); }),
              HasSubstr("no device 'abacus'"));
}

TEST(TrainerErrors, NameAMistakeInACustomStep) {
  const auto with_step = [](StepFunction step) {
    return error_of_fit({features, labels}, {.train_step = std::move(step)});
  };
  EXPECT_THAT(with_step([](Step& /*step*/, const Batch& /*batch*/) {}), HasSubstr("must log its loss"));
  EXPECT_THAT(with_step([](Step& step, const Batch& /*batch*/) { step.apply({}); }),
              HasSubstr("0 gradients, but there are 2"));
  EXPECT_THAT(with_step([](Step& step, const Batch& batch) { step.apply({batch.x, batch.x}); }),
              HasSubstr("gradient for 'dense/kernel'"));
  const auto keeps_a_tensor = [kept = std::make_shared<Tensor>()](Step& step, const Batch& batch) {
    if (!kept->defined()) *kept = batch.x;
    step.log("loss", *kept);
  };
  EXPECT_THAT(error_of_fit({features, labels}, {.train_step = keeps_a_tensor}, {.batch_size = 2}),
              HasSubstr("belongs to another graph"));
}

using Fitting = OnEachDevice;
FULLTILT_ON_EACH_DEVICE(Fitting);

TEST_P(Fitting, ACustomStepCanTrainSeveralOutputs) {
  const Symbol x = input({1});
  const Model model({x}, {Layer(Dense{1})(x), Layer(Dense{1})(x)});
  const auto measure = [](Step& step, const Batch& batch) {
    const std::vector<Tensor> outputs = step.forward(batch.inputs, step.mode());
    Tensor loss = mean(square(outputs[0] - (2 * batch.x))) + mean(square(outputs[1] - (1 - batch.x)));
    step.log("loss", loss);
    return loss;
  };
  Trainer trainer(
      model,
      {.optimizer = sgd(0.2),
       .train_step = [&](Step& step, const Batch& batch) { step.apply(grad(measure(step, batch), step.parameters())); },
       .test_step = measure,
       .hardware = {.device = GetParam()}});
  trainer.fit(Dataset(random_floats({64, 1}, 1)), {.epochs = 40});
  const Dataset three(Array({1, 1}, std::vector{3.0F}));
  const std::vector<Array> outputs = trainer.predict(three);
  EXPECT_NEAR(outputs[0].at(0), 6, 1e-3);
  EXPECT_NEAR(outputs[1].at(0), -2, 1e-3);
  EXPECT_LT(trainer.evaluate(three).logs.at("loss"), 1e-5);
}

TEST_P(Fitting, DropoutKeepsItsShareAndDrawsAnewEachTime) {
  const auto step = [](Step& own, const Batch& batch) {
    const Tensor a = own.forward(batch.x);
    own.log("loss", a);
    own.log("dropped", equal(a, 0));
    own.log("both", equal(a + own.forward(batch.x), 0));
    own.log("inference", own.forward(batch.x, Mode::inference));
  };
  Trainer trainer(sequential({500}, {Dropout{0.25}}),
                  {.optimizer = sgd(), .train_step = step, .hardware = {.device = GetParam()}});
  const History history = trainer.fit(Dataset(Array({200, 500}, std::vector(100'000, 1.0F))), {.batch_size = 100});
  EXPECT_NEAR(history.epochs[0].at("loss"), 1, 0.01);
  EXPECT_NEAR(history.epochs[0].at("dropped"), 0.25, 0.006);
  EXPECT_NEAR(history.epochs[0].at("both"), 0.0625, 0.004);
  EXPECT_NEAR(history.epochs[0].at("inference"), 1, 1e-6);
  EXPECT_NE(history.step_losses[0], history.step_losses[1]);
}

TEST_P(Fitting, TwoTrainersOfOneModelSeeEachOthersWork) {
  const Model model = tiny_classifier();
  const TrainerOptions options{
      .optimizer = sgd(0.5), .loss = SparseCategoricalCrossentropy{}, .hardware = {.device = GetParam()}};
  Trainer first(model, options);
  Trainer second(model, options);
  const Model alone = tiny_classifier();
  Trainer(alone, options).fit({features, labels}, {.epochs = 3, .shuffle = false});
  for (Trainer* trainer : {&first, &second, &first}) trainer->fit({features, labels}, {.shuffle = false});
  EXPECT_EQ(weights_of(model), weights_of(alone));
}

TEST_P(Fitting, TrainersShareTheModelsOptimizerAndAFailedRunLeavesNoTraceInIt) {
  const Dataset data(features, labels);
  const auto started = [&] {
    Model model = sequential({4}, {Dropout{0.5}, Dense{3, Activation::softmax}});
    Trainer(model,
            {.optimizer = adam(0.1), .loss = SparseCategoricalCrossentropy{}, .hardware = {.device = GetParam()}})
        .fit(data);
    return model;
  };
  const Model alone = started();
  Trainer(alone, {.hardware = {.device = GetParam()}}).fit(data, {.epochs = 3, .shuffle = false});

  const Model model = started();
  Trainer first(model, {.hardware = {.device = GetParam()}});
  Trainer second(model, {.hardware = {.device = GetParam()}});
  first.fit(data, {.shuffle = false});
  second.fit(data, {.shuffle = false});
  const Dataset poisoned(Array({3, 4}, std::vector(12, NAN)), labels);
  EXPECT_THAT(error_of([&] { second.fit(poisoned); }), HasSubstr("holds a NaN"));
  second.fit(data, {.shuffle = false});
  EXPECT_EQ(weights_of(model), weights_of(alone));
}

TEST(TrainerErrors, NameANaNThatTheTrainingLossDoesNotShow) {
  const Dataset poisoned(Examples{{Array({3, 4}, std::vector(12, NAN))}, {labels}}, "the other data");
  EXPECT_THAT(error_of_fit({features, labels}, {}, {.validation = poisoned}),
              HasSubstr("example 0 of the other data holds a NaN"));
  EXPECT_THAT(
      error_of([&] { Trainer(tiny_classifier(), {.loss = SparseCategoricalCrossentropy{}}).evaluate(poisoned); }),
      HasSubstr("holds a NaN"));
  const auto ruinous = [](Step& step, const Batch& /*batch*/) {
    step.apply({full({4, 3}, NAN), full({3}, 0)});
    step.log("loss", full({}, 1));
  };
  EXPECT_THAT(error_of_fit({features, labels}, {.train_step = ruinous}),
              HasSubstr("'weights/dense/kernel' became NaN"));
}

/// Each epoch is one step, and the second leaves weights that are finite but huge. Returns the model after the error.
Model expect_first_epoch_after_ruin(int64_t width, const std::string& device) {
  const Dataset data(random_floats({2, width}, 0), random_floats({2, width}, 1));
  const TrainerOptions options{.optimizer = adam(), .loss = MeanSquaredError{}, .hardware = {.device = device}};
  const Model twin = sequential({width}, {Dense{width}});
  Trainer(twin, options).fit(data, {.epochs = 1});
  const Model model = sequential({width}, {Dense{width}});
  const Callback spoil{.on_epoch_begin = [](Training& training) {
    if (training.progress().epoch == 1) training.set_learning_rate(1e30);
  }};
  EXPECT_THAT(error_of([&] { Trainer(model, options).fit(data, {.epochs = 4, .callbacks = {spoil}}); }),
              HasSubstr("at step 3"));
  EXPECT_TRUE(model.weight(model.weights()[0].name) == twin.weight(twin.weights()[0].name)) << width;
  return model;
}

TEST_P(Fitting, WeightsThatAnEpochsLastStepRuinsAreNotKeptAsGood) {
  for (const int64_t width : {8, 1300, 3500}) expect_first_epoch_after_ruin(width, GetParam());
}

TEST(TrainerErrors, ALargeStateGoesBackToItsLastGoodEpochFromTheDiskOrWithoutIt) {
  const std::string usual = std::getenv("TMPDIR") != nullptr ? std::getenv("TMPDIR") : "/tmp";
  for (const bool has_disk : {false, true}) {
    setenv("TMPDIR", has_disk ? usual.c_str() : "/nonexistent", 1);
    const Model model = expect_first_epoch_after_ruin(1300, "cpu");
    EXPECT_EQ(model.weight(model.weights()[0].name).is_borrowed(), has_disk);
  }
}

TEST_P(Fitting, ARunThatDivergesLeavesNoNaNInTheModel) {
  const Model model = sequential({4}, {Dense{4}});
  Trainer trainer(model, {.optimizer = sgd(1e6), .loss = MeanSquaredError{}, .hardware = {.device = GetParam()}});
  EXPECT_THAT(error_of([&] { trainer.fit({features, features}, {.epochs = 50}); }),
              HasSubstr("lower the learning rate"));
  EXPECT_EQ(weights_of(model), weights_of(sequential({4}, {Dense{4}})));
  for (const double value : values_of(model.weight("dense/kernel"))) EXPECT_TRUE(std::isfinite(value));
  trainer.set_learning_rate(0.1);
  EXPECT_LT(trainer.fit({features, features}, {.epochs = 200}).epochs.back().at("loss"), 0.01);
}

}  // namespace
}  // namespace fulltilt::test
