// What must hold however many steps an execution takes.
#include <cmath>
#include <numeric>
#include <set>

#include "testing.h"

namespace fulltilt::test {
namespace {

constexpr int64_t classes = 3;

Dataset images(int64_t count, uint64_t seed = 1) {
  return {random_floats({count, 6, 6, 2}, seed), random_labels(count, classes, seed)};
}

Model small_model() {
  return sequential({6, 6, 2},
                    {Conv2D{.filters = 4, .kernel_size = 3}, BatchNormalization{}, ReLU{}, MaxPooling2D{}, Flatten{},
                     Dropout{0.3}, Dense{9, Activation::tanh}, Dropout{0.2}, Dense{classes, Activation::softmax}});
}

/// Adds noise to the input, and takes the gradient at an adversarial example.
void adversarial_step(Step& step, const Batch& batch) {
  const Tensor noisy = batch.x + (0.1 * step.random_uniform(batch.x.shape()));
  const Tensor nudge = 0.05 * sign(grad(step.loss(batch, step.forward(noisy, Mode::inference)), noisy));
  const Tensor loss = step.loss(batch, step.forward(stop_gradient(noisy + nudge)));
  step.apply(grad(loss, step.parameters()));
  step.log("loss", loss);
}

class Loop : public OnEachDevice {
 protected:
  static Trainer trainer_for(const Model& model, int64_t steps_per_execution, StepFunction step = {},
                             uint64_t seed = 5) {
    Optimizer optimizer = adam(0.01);
    optimizer.schedule = Schedule{.decay = Decay::cosine, .warmup_steps = 4};
    return Trainer(model, {.optimizer = optimizer,
                           .loss = SparseCategoricalCrossentropy{},
                           .metrics = std::vector{metric_named("accuracy")},
                           .train_step = std::move(step),
                           .seed = seed,
                           .hardware = {.device = GetParam(), .steps_per_execution = steps_per_execution}});
  }
};
FULLTILT_ON_EACH_DEVICE(Loop);

TEST_P(Loop, StepsPerExecutionNeverChangeABit) {
  for (const StepFunction& step : {StepFunction{}, StepFunction{adversarial_step}}) {
    std::vector<std::tuple<std::vector<Array>, std::vector<float>, std::vector<Logs>>> results;
    std::vector<int64_t> executions;
    for (const int64_t steps_per_execution : {int64_t{1}, int64_t{7}, automatic}) {
      const Model model = small_model();
      const History history = trainer_for(model, steps_per_execution, step)
                                  .fit(images(163), {.epochs = 3, .batch_size = 8, .validation = images(21, 2)});
      results.emplace_back(weights_of(model), history.step_losses, history.epochs);
      executions.push_back(history.progress.executions);
      EXPECT_NE(weights_of(model), weights_of(small_model()));
      EXPECT_EQ(history.step_losses.size(), 63);
    }
    EXPECT_TRUE(results[0] == results[1]);
    EXPECT_TRUE(results[0] == results[2]);
    EXPECT_EQ(executions[0], 63);
    EXPECT_EQ(executions[1], 12);
  }
}

TEST_P(Loop, TheSeedDecidesTheResult) {
  std::vector<std::vector<Array>> weights;
  for (const uint64_t seed : {uint64_t{5}, uint64_t{5}, (uint64_t{1} << 32) + 5}) {
    const Model model = small_model();
    trainer_for(model, 4, {}, seed).fit(images(40), {.batch_size = 8, .shuffle = false});
    weights.push_back(weights_of(model));
  }
  EXPECT_EQ(weights[0], weights[1]);
  EXPECT_NE(weights[0], weights[2]);
}

TEST_P(Loop, TenBatchesAtFourAnExecutionAreTenSteps) {
  for (const bool streamed : {false, true}) {
    std::vector<int64_t> seen;
    const Callback watcher{
        .on_execution_end = [&](const Training& training) { seen.push_back(training.progress().steps); }};
    FitOptions options{.steps = 100, .callbacks = {watcher, progress_bar()}};
    options.epochs = 1;
    if (!streamed) options.batch_size = 8;
    ::testing::internal::CaptureStderr();
    const History history =
        trainer_for(small_model(), 4).fit(streamed ? as_stream(images(80), 8) : images(80), options);
    EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("epoch 1/1  10/10  loss"));
    EXPECT_THAT(seen, ElementsAre(4, 8, 10));
    EXPECT_EQ(history.step_losses.size(), 10);
    EXPECT_EQ(history.progress.examples, 80);
  }
}

TEST_P(Loop, CheckpointsAreWrittenExactlyWhenDue) {
  namespace fs = std::filesystem;
  const auto names_in = [](const fs::path& folder) {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
    return names;
  };
  const fs::path models = scratch_folder();
  const fs::path run = scratch_folder();
  std::map<int64_t, std::vector<Array>> expected;
  const Callback note{
      .on_step = [&](Training& training) { expected[training.progress().steps] = weights_of(training.model()); }};
  trainer_for(small_model(), 1).fit(images(120), {.batch_size = 8, .callbacks = {note}});
  trainer_for(small_model(), 4)
      .fit(images(120), {.batch_size = 8,
                         .callbacks = {model_checkpoint({models / "{step}.keras", 5})},
                         .run = RunOptions{.folder = run, .checkpoint_every = 5, .checkpoints_kept = 9}});
  EXPECT_THAT(names_in(models), ElementsAre("10.keras", "15.keras", "5.keras"));
  EXPECT_THAT(
      names_in(run / "checkpoints"),
      ElementsAre("step-000000000005.safetensors", "step-000000000010.safetensors", "step-000000000015.safetensors"));
  for (const int64_t step : {5, 10, 15})
    EXPECT_EQ(weights_of(load_model(models / (std::to_string(step) + ".keras"))), expected.at(step));
}

TEST_P(Loop, EvaluationCountsEveryExample) {
  const Model model = small_model();
  Trainer trainer = trainer_for(model, 16);
  const Dataset validation = images(21, 2);
  const History history = trainer.fit(images(160), {.batch_size = 8, .validation = validation});

  const Array probabilities = trainer.predict(validation, {21})[0];
  double loss = 0;
  for (int64_t row = 0; row < 21; ++row) {
    loss -=
        std::log(probabilities.at((row * classes) + static_cast<int64_t>(validation.examples().targets[0].at(row)))) /
        21;
  }
  for (const Evaluation& evaluation :
       {history.validation.value_or(Evaluation{}), trainer.evaluate(validation, {4}),
        trainer.evaluate(validation, {50}), trainer.evaluate(as_stream(validation, 5))}) {
    EXPECT_EQ(evaluation.examples, 21);
    EXPECT_NEAR(evaluation.logs.at("loss"), loss, 1e-5);
  }
}

TEST_P(Loop, PredictGivesEveryRowOnceInOrder) {
  std::vector<float> numbers(103);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Array rows({103, 1}, numbers);
  for (const int64_t steps_per_execution : {int64_t{1}, int64_t{3}, int64_t{64}, automatic}) {
    Trainer trainer(sequential({1}, {Activation::relu}),
                    {.hardware = {.device = GetParam(), .steps_per_execution = steps_per_execution}});
    for (const int64_t batch_size : {1, 10, 103, 500}) EXPECT_EQ(trainer.predict(Dataset(rows), {batch_size})[0], rows);
    EXPECT_EQ(trainer.predict(as_stream(Dataset(rows), 7))[0], rows);
  }
}

TEST_P(Loop, PredictionsLargerThanTheStagingAreaStayInOrder) {
  const Array rows = random_floats({50, 1}, 1);
  const Model model =
      sequential({1}, {Dense{.units = 200'000, .use_bias = false, .kernel_initializer = Initializer::ones}});
  const Array outputs = Trainer(model, {.hardware = {.device = GetParam()}}).predict(Dataset(rows), {2})[0];
  for (int64_t row = 0; row < 50; ++row) EXPECT_EQ(outputs.at((row * 200'000) + 199'999), rows.at(row));
}

TEST_P(Loop, AOnePassSourceLosesNoBatch) {
  const Model from_arrays = small_model();
  trainer_for(from_arrays, 4).fit(images(45), {.steps = 6, .batch_size = 8, .shuffle = false});

  int reads = 0;
  const auto reader = std::make_shared<BatchReader>(as_stream(images(45), 8, &reads).open());
  const Dataset once([reader]() -> BatchReader { return [reader] { return (*reader)(); }; });
  const Model from_stream = small_model();
  Trainer trainer = trainer_for(from_stream, 4);
  EXPECT_EQ(trainer.fit(once, {.steps = 6}).progress.examples, 45);
  EXPECT_EQ(reads, 6);
  EXPECT_EQ(weights_of(from_stream), weights_of(from_arrays));
  EXPECT_THAT(error_of([&] { trainer.fit(once, {.steps = 6}); }), HasSubstr("gave no batches in epoch 1"));
}

TEST_P(Loop, AStreamIsReadNoFurtherThanTheLastStep) {
  int reads = 0;
  trainer_for(small_model(), 4).fit(as_stream(images(160), 8, &reads), {.steps = 6});
  EXPECT_EQ(reads, 6);
}

TEST_P(Loop, EachEpochTakesEveryExampleOnceInANewOrder) {
  std::vector<float> numbers(50);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto log_example = [](Step& step, const Batch& batch) { step.log("loss", batch.x); };
  Trainer trainer(sequential({1}, {Dense{1}}),
                  {.optimizer = sgd(), .train_step = log_example, .hardware = {.device = GetParam()}});
  const Dataset data(Array({50, 1}, numbers));
  const std::vector<float> first = trainer.fit(data, {.batch_size = 1}).step_losses;
  const std::vector<float> second = trainer.fit(data, {.batch_size = 1}).step_losses;
  EXPECT_THAT(first, ::testing::UnorderedElementsAreArray(numbers));
  EXPECT_THAT(second, ::testing::UnorderedElementsAreArray(numbers));
  EXPECT_NE(first, numbers);
  EXPECT_NE(first, second);
}

TEST_P(Loop, ASecondFitCarriesOnWithoutCompiling) {
  const TrainerOptions options{
      .optimizer = adam(), .loss = SparseCategoricalCrossentropy{}, .hardware = {.device = GetParam()}};
  const Model in_one = small_model();
  Trainer(in_one, options).fit(images(45), {.epochs = 2, .batch_size = 8});
  const Model in_two = small_model();
  Trainer trainer(in_two, options);
  EXPECT_GT(trainer.fit(images(45), {.batch_size = 8}).compile_seconds, 0);
  EXPECT_EQ(trainer.fit(images(45), {.batch_size = 8}).compile_seconds, 0);
  EXPECT_EQ(weights_of(in_one), weights_of(in_two));
}

}  // namespace
}  // namespace fulltilt::test
