#include <fmt/format.h>

#include <cmath>

#include "core/files.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

namespace fs = std::filesystem;

class RunFolders : public OnEachDevice {
 protected:
  /// A new model and a new trainer each time, as a new process would have.
  History fit(const fs::path& folder, ExistingRun existing, const std::function<void(FitOptions&)>& change = {}) const {
    const Model model = sequential({5}, {Dense{8}, BatchNormalization{}, Dropout{0.2}, Dense{3, Activation::softmax}});
    FitOptions options{.epochs = 4,
                       .batch_size = 8,
                       .validation = Dataset(random_floats({20, 5}, 2), random_labels(20, 3, 2)),
                       .callbacks = {reduce_lr_on_plateau({.factor = 0.5, .patience = 1, .min_delta = 10}),
                                     early_stopping({.patience = 9, .restore_best_weights = true})},
                       .run = RunOptions{folder, existing, 5}};
    if (change) change(options);
    return Trainer(
               model,
               {.optimizer = adam(0.01), .loss = SparseCategoricalCrossentropy{}, .hardware = {.device = GetParam()}})
        .fit(data, options);
  }

  static void expect_same_run(const fs::path& a, const fs::path& b) {
    for (const char* name : {"history.csv", "steps.csv", "model.keras"})
      EXPECT_TRUE(read_file(a / name) == read_file(b / name)) << name;
  }

  static std::function<void(FitOptions&)> crash_at(int64_t step) {
    return [step](FitOptions& options) {
      options.callbacks.push_back({.on_step = [](Training& /*training*/) { throw Error("crash"); }, .interval = step});
    };
  }

  Dataset data{random_floats({61, 5}, 1), random_labels(61, 3, 1)};
  fs::path whole = scratch_folder();
  fs::path broken = scratch_folder();
};
FULLTILT_ON_EACH_DEVICE(RunFolders);

TEST_P(RunFolders, ARunThatCrashesResumesToTheSameBits) {
  fit(whole, ExistingRun::refuse);
  for (const int64_t step : {3, 7, 9, 17, 24}) {
    EXPECT_EQ(error_of([&] { fit(broken, ExistingRun::resume, crash_at(step)); }), "crash");
    EXPECT_THAT(error_of([&] { load_model(broken); }), HasSubstr("has not ended"));
  }
  const History history = fit(broken, ExistingRun::resume);
  EXPECT_EQ(std::tuple(history.progress.steps, history.progress.examples, history.step_losses.size()),
            std::tuple(32, 244, 12));
  expect_same_run(whole, broken);
}

TEST_P(RunFolders, ARunThatIsInterruptedAtAnyPointResumesToTheSameBits) {
  fit(whole, ExistingRun::refuse);
  int runs = 0;
  for (int patience = 0;
       fit(broken, ExistingRun::resume,
           [&](FitOptions& options) { options.interrupted = [left = patience]() mutable { return left-- <= 0; }; })
           .interrupted;
       ++patience) {
    ++runs;
  }
  EXPECT_GT(runs, 3);
  expect_same_run(whole, broken);
}

TEST_P(RunFolders, AShortRunCanBeMadeLonger) {
  fit(whole, ExistingRun::refuse);
  for (const int64_t steps : {11, 16})
    fit(broken, ExistingRun::resume, [&](FitOptions& options) { options.steps = steps; });
  fit(broken, ExistingRun::resume);
  expect_same_run(whole, broken);
  EXPECT_THAT(fit(broken, ExistingRun::resume).step_losses, ElementsAre());
  expect_same_run(whole, broken);
}

TEST_P(RunFolders, ARunCannotBeResumedToAnEndThatItHasPassed) {
  fit(whole, ExistingRun::refuse, [](FitOptions& options) { options.steps = 11; });
  fs::copy(whole, broken, fs::copy_options::recursive);
  EXPECT_THAT(error_of([&] { fit(whole, ExistingRun::resume, [](FitOptions& options) { options.epochs.reset(); }); }),
              HasSubstr("step 11, in epoch 2, which is past the end asked for; resume it with more --epochs"));
  EXPECT_THAT(error_of([&] { fit(whole, ExistingRun::resume, [](FitOptions& options) { options.steps = 10; }); }),
              HasSubstr("more --steps"));
  expect_same_run(whole, broken);
}

TEST_P(RunFolders, ADamagedCheckpointGivesWayToTheOneBefore) {
  fit(whole, ExistingRun::refuse);
  error_of([&] { fit(broken, ExistingRun::resume, crash_at(12)); });
  const fs::path newest = broken / "checkpoints/step-000000000010.safetensors";
  std::string bytes = read_file(newest);
  bytes.back() ^= 1;
  write_file(newest, bytes);
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(fit(broken, ExistingRun::resume).step_losses.size(), 24);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("checksum does not match"));
  expect_same_run(whole, broken);
  const fs::path kept = newest.string() + ".unread";
  EXPECT_TRUE(read_file(kept) == bytes);
  write_file(newest.string() + ".bak", bytes);
  fit(broken, ExistingRun::overwrite);
  EXPECT_FALSE(fs::exists(kept));
  EXPECT_TRUE(fs::exists(newest.string() + ".bak"));
}

TEST_P(RunFolders, AreNeverReplacedByAccident) {
  fit(whole, ExistingRun::refuse);
  fs::copy(whole, broken, fs::copy_options::recursive);
  EXPECT_THAT(error_of([&] { fit(whole, ExistingRun::refuse); }), HasSubstr("already holds a run"));
  EXPECT_THAT(error_of([&] { fit(whole, ExistingRun::resume, [](FitOptions& options) { options.batch_size = 9; }); }),
              HasSubstr("batch_size was 8, and is now 9"));
  EXPECT_THAT(
      error_of([&] { fit(whole, ExistingRun::resume, [](FitOptions& options) { options.callbacks.pop_back(); }); }),
      HasSubstr("callbacks was reduce_lr_on_plateau"));
  data = Dataset(random_floats({61, 5}, 9), random_labels(61, 3, 1));
  EXPECT_THAT(error_of([&] { fit(whole, ExistingRun::resume); }), HasSubstr("data was float32[61, 5]"));
  data = Dataset(random_floats({61, 5}, 9), random_floats({61, 2}, 1));
  EXPECT_THAT(error_of([&] { fit(whole, ExistingRun::overwrite); }), HasSubstr("not one class number"));
  expect_same_run(whole, broken);

  fs::remove(broken / "run.json");
  EXPECT_THAT(error_of([&] { fit(broken, ExistingRun::resume); }), HasSubstr("a run would replace"));
}

TEST_P(RunFolders, AreLeftAsTheyWereByARunThatIsInterruptedBeforeItsFirstStep) {
  fit(whole, ExistingRun::refuse);
  fs::copy(whole, broken, fs::copy_options::recursive);
  // The last of these questions follows the compilation.
  for (const int patience : {0, 1, 2}) {
    const auto stop = [&](FitOptions& options) {
      options.interrupted = [left = patience]() mutable { return left-- <= 0; };
    };
    EXPECT_EQ(fit(whole, ExistingRun::overwrite, stop).progress.steps, 0);
    expect_same_run(whole, broken);
    EXPECT_THAT(fit(whole, ExistingRun::resume).step_losses, ElementsAre());
  }
}

TEST_P(RunFolders, ACheckpointOfARunThatCrashedIsAModel) {
  fit(whole, ExistingRun::refuse, [](FitOptions& options) {
    options.steps = 10;
    options.callbacks.pop_back();
  });
  error_of([&] { fit(broken, ExistingRun::refuse, crash_at(12)); });
  const fs::path newest = broken / "checkpoints/step-000000000010.safetensors";
  EXPECT_THAT(error_of([&] { load_model(broken); }), HasSubstr("name its newest checkpoint, " + newest.string()));
  const auto score = [&](const fs::path& path) {
    return Trainer(load_model(path), {.hardware = {.device = GetParam()}}).evaluate(data).logs;
  };
  EXPECT_EQ(weights_of(load_model(newest)), weights_of(load_model(whole)));
  EXPECT_EQ(score(newest), score(whole));
  write_file(broken / "architecture/keras.json", "{}");
  EXPECT_THAT(error_of([&] { load_model(newest); }), HasSubstr("keras.json"));
}

TEST_P(RunFolders, OfferAnEarlierModelOnlyIfItIsOfTheSameRun) {
  fit(whole, ExistingRun::refuse, [](FitOptions& options) { options.steps = 3; });
  error_of([&] { fit(whole, ExistingRun::resume, crash_at(7)); });
  fs::remove_all(whole / "checkpoints");
  EXPECT_THAT(error_of([&] { load_model(whole); }), HasSubstr("model.keras, from where it last ended"));
  EXPECT_THAT(error_of([&] { fit(whole, ExistingRun::resume); }), HasSubstr("no checkpoints left"));
  error_of([&] { fit(whole, ExistingRun::overwrite, crash_at(2)); });
  EXPECT_FALSE(fs::exists(whole / "model.keras"));
}

TEST_P(RunFolders, KnowTheWeightsAndTheLossThatTheyStartedFrom) {
  const auto trainer = [&](uint64_t seed, bool from_logits) {
    return Trainer(
        sequential({5}, {Dense{3}}, {.seed = seed}),
        {.optimizer = sgd(), .loss = SparseCategoricalCrossentropy{from_logits}, .hardware = {.device = GetParam()}});
  };
  FitOptions options{.epochs = 1,
                     .callbacks = {{.on_epoch_end = [](Training& training) { training.set_learning_rate(0.5); }}},
                     .run = RunOptions{whole, ExistingRun::resume}};
  Trainer first = trainer(1, true);
  first.fit(data, options);
  options.epochs = 2;
  EXPECT_THAT(error_of([&] { trainer(2, true).fit(data, options); }), HasSubstr("initial_weights was"));
  EXPECT_THAT(error_of([&] { trainer(1, false).fit(data, options); }), HasSubstr("from_logits=true, and is now"));
  EXPECT_EQ(first.fit(data, options).step_losses.size(), 2);
}

TEST_P(RunFolders, KnowTheirModelAndTheirPrecision) {
  const auto resume = [&](Activation activation, Precision precision) {
    const WarningScope quiet([](const std::string& /*text*/) {});
    Trainer(sequential({5}, {Dense{3, activation}}), {.optimizer = sgd(),
                                                      .loss = SparseCategoricalCrossentropy{.from_logits = true},
                                                      .hardware = {.device = GetParam(), .precision = precision}})
        .fit(data, {.run = RunOptions{whole, ExistingRun::resume}});
  };
  resume(Activation::relu, Precision::float32);
  EXPECT_THAT(error_of([&] { resume(Activation::tanh, Precision::float32); }), HasSubstr("model was 1 layers"));
  EXPECT_THAT(error_of([&] { resume(Activation::relu, Precision::bfloat16); }),
              HasSubstr("precision was float32, and is now bfloat16 (set it with --precision"));
}

TEST_P(RunFolders, NameABestCheckpointOnlyOnceAnEpochHasEnded) {
  bool has_stepped = false;
  const auto stop_soon = [&](FitOptions& options) {
    options.callbacks.push_back({.on_step = [&](Training& /*training*/) { has_stepped = true; }, .interval = 1});
    options.interrupted = [&] { return has_stepped; };
  };
  EXPECT_EQ(fit(whole, ExistingRun::refuse, stop_soon).progress.steps, 1);
  EXPECT_THAT(read_file(whole / "run.json"), ::testing::Not(HasSubstr("best_checkpoint")));
  fit(whole, ExistingRun::resume);
  EXPECT_THAT(read_file(whole / "run.json"), HasSubstr("best_checkpoint"));
}

TEST_P(RunFolders, ServeOneRunAtATime) {
  const FolderLock other(whole);
  EXPECT_THAT(error_of([&] { fit(whole, ExistingRun::overwrite); }), HasSubstr("another run is using"));
}

TEST_P(RunFolders, KeepTheLastGoodCheckpointWhenTheLossTurnsNaN) {
  Array x = random_floats({61, 5}, 1);
  x.mutable_values<float>()[50 * 5] = NAN;
  data = Dataset(x, random_labels(61, 3, 1));
  const std::string message =
      error_of([&] { fit(whole, ExistingRun::refuse, [](FitOptions& options) { options.shuffle = false; }); });
  EXPECT_THAT(message, HasSubstr("the loss became NaN at step 7: example 50 of the data holds a NaN"));
  EXPECT_THAT(message, HasSubstr("holds the model of step 5"));
  EXPECT_THAT(read_file(whole / "steps.csv"), ::testing::ContainsRegex("\n6,[0-9.]+\n7,-?nan\n$"));
  fit(broken, ExistingRun::refuse,
      [](FitOptions& options) { options = {.steps = 5, .batch_size = 8, .shuffle = false, .run = options.run}; });
  EXPECT_EQ(weights_of(load_model(whole)), weights_of(load_model(broken)));
  EXPECT_TRUE(fs::exists(whole / "checkpoints/step-000000000005.safetensors"));
  EXPECT_EQ(std::distance(fs::directory_iterator(whole / "checkpoints"), {}), 1);
}

TEST_P(RunFolders, PassOverCheckpointsWhoseWeightsAreFiniteButRuined) {
  const Dataset one_batch(random_floats({8, 5}, 0), random_floats({8, 5}, 1));
  const auto fit_until = [&](const fs::path& folder, int64_t epochs, int64_t ruined_epoch, double rate) {
    const Callback spoil{.on_epoch_begin = [=](Training& training) {
      if (training.progress().epoch == ruined_epoch) training.set_learning_rate(rate);
    }};
    Trainer(sequential({5}, {Dense{5}}),
            {.optimizer = sgd(0.01), .loss = MeanSquaredError{}, .hardware = {.device = GetParam()}})
        .fit(one_batch, {.epochs = epochs, .callbacks = {spoil}, .run = RunOptions{folder, ExistingRun::overwrite}});
  };
  fit_until(whole, 2, 2, 0);
  // The loss overflows at once, or after one that is only huge.
  for (const double rate : {1e30, 1e12}) {
    EXPECT_THAT(error_of([&] { fit_until(broken, 9, 2, rate); }),
                HasSubstr("of step 2, which a new run can start from"));
    EXPECT_EQ(weights_of(load_model(broken)), weights_of(load_model(whole)));
  }
}

/// One weight, which plain SGD fits to zero on examples that are all (1, 0). The loss is the weight's square, and each
/// step multiplies the weight by 1 - 2 * rate.
class DivergingRuns : public OnEachDevice {
 protected:
  /// A step halves the weight, or from `ruined_step` on, counted from 0, multiplies it by `growth`.
  std::string error_of_fit(int64_t ruined_step, double growth, FitOptions options = {}) {
    model.set_weight(model.weights()[0].name, Array({1, 1}, std::vector{1.F}));
    options.epochs = options.epochs.value_or(100);
    options.batch_size = 1;
    options.run = run;
    options.callbacks.push_back({.before_step =
                                     [=](Training& training) {
                                       const bool is_ruined = training.progress().steps >= ruined_step;
                                       training.set_learning_rate(is_ruined ? (1 - growth) / 2 : 0.25);
                                     },
                                 .interval = 1});
    const Shape shape{steps_per_epoch, 1};
    const Dataset data(Array(shape, std::vector(steps_per_epoch, 1.F)),
                       Array(shape, std::vector(steps_per_epoch, 0.F)));
    std::string message;
    try {
      Trainer(model, {.optimizer = sgd(0.25), .loss = MeanSquaredError{}, .hardware = {.device = GetParam()}})
          .fit(data, options);
    } catch (const Error& error) {
      message = error.what();
    }
    return message;
  }

  static double weight_of(const Model& model) { return model.weight(model.weights()[0].name).at(0); }

  void expect_model_of_step(const std::string& message, int step) const {
    EXPECT_THAT(message, HasSubstr(fmt::format("holds the model of step {}, which a new run can start from", step)));
    EXPECT_EQ(weight_of(load_model(run.folder)), std::ldexp(1, -step));
    EXPECT_EQ(weight_of(model), std::ldexp(1, -step));
  }

  void expect_no_model(const std::string& message) const {
    EXPECT_THAT(message, HasSubstr("holds no model, as it has no checkpoint that is known to be sound"));
    EXPECT_FALSE(fs::exists(run.folder / "model.keras"));
    EXPECT_THAT(error_of([&] { load_model(run.folder); }), HasSubstr("diverged before it had a sound checkpoint"));
    EXPECT_EQ(weight_of(model), 1);
  }

  Model model = sequential({1}, {Dense{.units = 1, .use_bias = false}});
  RunOptions run{scratch_folder(), ExistingRun::overwrite};
  int64_t steps_per_epoch = 1;
};
FULLTILT_ON_EACH_DEVICE(DivergingRuns);

TEST_P(DivergingRuns, KeepTheLastSoundCheckpointHoweverManyAreRuined) {
  for (const int64_t kept : {1, 3}) {
    run.checkpoints_kept = kept;
    expect_model_of_step(error_of_fit(3, -1e3), 3);
    // The epoch of the first bad step has the best loss, so its checkpoint is kept too.
    EXPECT_EQ(std::distance(fs::directory_iterator(run.folder / "checkpoints"), {}), kept + 2);
    EXPECT_THAT(read_file(run.folder / "run.json"), ::testing::ContainsRegex("best_checkpoint.*step-0*3.safetensors"));
  }
}

TEST_P(DivergingRuns, WriteNoModelIfTheFirstEpochIsRuined) {
  for (const double growth : {-1e30, -1e3}) expect_no_model(error_of_fit(0, growth));
  // Most of this epoch's losses are huge, though all are finite.
  steps_per_epoch = 6;
  expect_no_model(error_of_fit(0, -1e2));
  // This one never reaches a checkpoint.
  expect_no_model(error_of_fit(0, -1e30));
}

TEST_P(DivergingRuns, GoBackToACheckpointWithinTheFirstEpoch) {
  steps_per_epoch = 7;
  run.checkpoint_every = 1;
  expect_model_of_step(error_of_fit(1, -1e2), 1);
}

TEST_P(DivergingRuns, RememberWhatWasSoundWhenTheyResumeFromRuinedWeights) {
  EXPECT_EQ(error_of_fit(2, -1e3, {.epochs = 7}), "");
  run.existing = ExistingRun::resume;
  expect_model_of_step(error_of_fit(2, -1e3), 2);
  // And again, from the checkpoint before the loss that overflowed.
  expect_model_of_step(error_of_fit(2, -1e3), 2);
}

TEST_P(DivergingRuns, PassOverACheckpointWhoseValidationOverflows) {
  run.checkpoint_every = 1;
  const Dataset validation(Array({1, 1}, std::vector{1.F}), Array({1, 1}, std::vector{0.F}));
  const std::string message = error_of_fit(2, -1e30, {.validation = validation});
  EXPECT_THAT(message, HasSubstr("the validation loss became"));
  expect_model_of_step(message, 2);
}

TEST_P(DivergingRuns, PassOverACheckpointThatACallbackHadRuined) {
  const Callback ruin{.on_epoch_end = [this](Training& training) {
    if (training.progress().steps == 3) model.set_weight(model.weights()[0].name, Array({1, 1}, std::vector{1e30F}));
  }};
  expect_model_of_step(error_of_fit(100, 0, {.callbacks = {ruin}}), 2);
}

TEST_P(DivergingRuns, WriteNoModelIfTheSoundCheckpointIsDamaged) {
  const Callback damage{.on_epoch_end = [this](Training& training) {
    if (training.progress().steps == 5) write_file(run.folder / "checkpoints/step-000000000002.safetensors", "");
  }};
  std::string warnings;
  const WarningScope scope([&](const std::string& text) { warnings += text; });
  expect_no_model(error_of_fit(2, -1e3, {.callbacks = {damage}}));
  EXPECT_THAT(warnings, HasSubstr("step-000000000002.safetensors"));
}

TEST_P(DivergingRuns, GiveBackTheStateThatTheCallBeganWithIfTheyResumeFromRuin) {
  expect_no_model(error_of_fit(0, -1e3));
  run.existing = ExistingRun::resume;
  expect_no_model(error_of_fit(0, -1e3));
}

TEST_P(DivergingRuns, CannotBeEndedWithRuinedWeightsByResumingThem) {
  // The loss of the first checkpoint's own step is sound.
  expect_no_model(error_of_fit(0, -1e30));
  run.existing = ExistingRun::resume;
  for (int again = 0; again < 2; ++again) expect_no_model(error_of_fit(0, -1e30, {.epochs = 1}));

  run.existing = ExistingRun::overwrite;
  expect_model_of_step(error_of_fit(2, -1e30), 2);
  run.existing = ExistingRun::resume;
  const std::string message = error_of_fit(2, -1e30, {.epochs = 3});
  EXPECT_THAT(message, HasSubstr("the run had diverged by step 3, where it resumed, and has not recovered"));
  expect_model_of_step(message, 2);
}

TEST_P(DivergingRuns, KeepTheModelOfAnEarlierEndIfNoCheckpointIsSound) {
  EXPECT_EQ(error_of_fit(0, -1e3, {.epochs = 1}), "");
  const double weight = weight_of(load_model(run.folder));
  run.existing = ExistingRun::resume;
  EXPECT_THAT(error_of_fit(0, -1e3), HasSubstr("keeps the model with which the run last ended"));
  EXPECT_EQ(weight_of(load_model(run.folder)), weight);
}

TEST_P(DivergingRuns, JudgeCheckpointsThatHaveNoVerdictsByTheRecordedLosses) {
  const Callback forget{.before_checkpoint = [](Training& training) { training.state("soundness") = {}; }};
  run.checkpoints_kept = 4;
  EXPECT_EQ(error_of_fit(2, -1e3, {.epochs = 5, .callbacks = {forget}}), "");
  run.existing = ExistingRun::resume;
  expect_model_of_step(error_of_fit(2, -1e3), 2);
}

TEST_P(DivergingRuns, NameTheBestCheckpointIfTheLossRoseSlowly) {
  EXPECT_THAT(error_of_fit(0, -2), HasSubstr("The checkpoint of step 1 had the best score"));
}

/// Each step's loss is the example's input, and adds 1 to the one weight, which so counts the steps that a model has
/// had.
class ScriptedLosses : public OnEachDevice {
 protected:
  /// `loss_at` takes the step, counted from 1 over all passes.
  static Dataset stream_of(const std::function<float(int)>& loss_at, int64_t batch_size = 1) {
    return Dataset([=] {
      return [=, step = 0]() mutable -> std::optional<Examples> {
        return Examples{{Array({batch_size, 1}, std::vector(batch_size, loss_at(++step)))},
                        {Array({batch_size, 1}, std::vector(batch_size, 0.F))}};
      };
    });
  }

  std::string error_of_fit(const std::function<float(int)>& loss_at, FitOptions options) {
    model.set_weight(model.weights()[0].name, Array({1, 1}, std::vector{0.F}));
    const auto count = [](Step& step, const Batch& batch) {
      step.apply({full({1, 1}, -1)});
      step.log("loss", sum(batch.x));
    };
    const TrainerOptions settings{
        .optimizer = sgd(1), .loss = MeanSquaredError{}, .train_step = count, .hardware = {.device = GetParam()}};
    return error_of([&] { Trainer(model, settings).fit(stream_of(loss_at), options); });
  }

  static double steps_of(const Model& model) { return model.weight(model.weights()[0].name).at(0); }

  Model model = sequential({1}, {Dense{.units = 1, .use_bias = false}});
  RunOptions run{scratch_folder(), ExistingRun::overwrite};
};
FULLTILT_ON_EACH_DEVICE(ScriptedLosses);

TEST_P(ScriptedLosses, ASteadyLossIsSoundHoweverSmallTheFirstWere) {
  for (const int easy_steps : {1, 25}) {
    const auto loss_at = [=](int step) { return step <= easy_steps ? 1e-6F : step < 95 ? 1 + (50.F / step) : NAN; };
    error_of_fit(loss_at, {.epochs = 10, .steps_per_epoch = 10});
    EXPECT_EQ(steps_of(model), 90);
    for (const int64_t steps_per_epoch : {10, 100}) {
      run.checkpoint_every = 10;
      error_of_fit(loss_at, {.epochs = 10, .run = run, .steps_per_epoch = steps_per_epoch});
      EXPECT_EQ(steps_of(load_model(run.folder)), 90);
    }
  }
}

TEST_P(ScriptedLosses, ALossThatFallsBrieflyIsSoundIfTheDataIsAtFault) {
  const auto loss_at = [](int step) { return step == 1 ? 1e-6F : step < 6 ? 50.F / step : NAN; };
  error_of_fit(loss_at, {.epochs = 2, .run = run, .steps_per_epoch = 4});
  EXPECT_EQ(steps_of(load_model(run.folder)), 4);
}

TEST_P(ScriptedLosses, ALossThatLevelsOffAfterALateBlowUpIsNotSound) {
  const auto loss_at = [](int step) { return step <= 55 ? 1 : step < 95 ? 1e8F : NAN; };
  error_of_fit(loss_at, {.epochs = 10, .run = run, .steps_per_epoch = 10});
  EXPECT_EQ(steps_of(load_model(run.folder)), 50);
}

TEST_P(ScriptedLosses, ANegativeLossMayGrowSteadilyButNotRunAway) {
  error_of_fit([](int step) { return step < 295 ? -0.1F * step * step : NAN; },
               {.epochs = 30, .run = run, .steps_per_epoch = 10});
  EXPECT_EQ(steps_of(load_model(run.folder)), 290);
  error_of_fit([](int step) { return -std::pow(10.F, 3.F * std::max(step - 5, 0)); },
               {.epochs = 30, .run = run, .steps_per_epoch = 2});
  EXPECT_EQ(steps_of(load_model(run.folder)), 4);
}

TEST_P(ScriptedLosses, ANaNInAStreamSaysNothingAgainstTheCheckpointBeforeIt) {
  const auto loss_at = [](int step) { return step == 21 ? NAN : 1; };
  error_of_fit(loss_at, {.epochs = 2, .steps_per_epoch = 20});
  EXPECT_EQ(steps_of(model), 20);
  for (const ExistingRun existing : {ExistingRun::overwrite, ExistingRun::resume}) {
    run.existing = existing;
    EXPECT_THAT(error_of_fit(loss_at, {.epochs = 2, .run = run, .steps_per_epoch = 20}),
                HasSubstr("at step 21: a batch of the stream holds a NaN"));
    EXPECT_EQ(steps_of(load_model(run.folder)), 20);
  }
}

TEST_P(ScriptedLosses, ANaNInAValidationStreamSaysNothingAgainstTheWeights) {
  FitOptions options{.epochs = 2, .steps_per_epoch = 20};
  options.validation = stream_of([](int step) { return step == 3 ? NAN : 1; });
  options.validation_options.steps = 200;
  const auto steady = [](int /*step*/) { return 1.F; };
  EXPECT_THAT(error_of_fit(steady, options), HasSubstr("a batch of the stream holds a NaN"));
  EXPECT_EQ(steps_of(model), 20);
  options.run = run;
  error_of_fit(steady, options);
  EXPECT_EQ(steps_of(load_model(run.folder)), 20);
  // With blocks this large, an accelerator's feed has reused the batch's buffer by the time that its loss is known.
  options.validation = stream_of([](int step) { return step == 3 ? NAN : 1; }, 1 << 18);
  options.validation_options.steps = 40;
  EXPECT_THAT(error_of_fit(steady, options), HasSubstr("holds a NaN"));
  EXPECT_EQ(steps_of(load_model(run.folder)), 20);
}

}  // namespace
}  // namespace fulltilt::test
