// What a plan counts, which remedies it takes, and what it says when none is enough.
#include "core/files.h"
#include "core/memory.h"
#include "cost/estimate.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

constexpr uint64_t mebibyte = 1 << 20;

/// Nearly all of its memory is activations.
Model deep_model(bool normalizes = false, int64_t side = 16, int64_t filters = 16) {
  std::vector<Layer> layers;
  for (int i = 0; i < 9; ++i) {
    layers.emplace_back(
        Conv2D{.filters = filters, .kernel_size = 3, .padding = Padding::same, .activation = Activation::tanh});
    if (normalizes) layers.emplace_back(BatchNormalization{});
  }
  layers.insert(layers.end(), {GlobalAveragePooling2D{}, Dense{3}});
  return sequential({side, side, 3}, layers);
}

Dataset pictures(int64_t count) { return {random_floats({count, 16, 16, 3}, 1), random_labels(count, 3, 2)}; }

Model wide_model(int64_t width) { return sequential({width}, {Layer(Dense{width}, {"wide"}), Dense{3}}); }

TrainerOptions options_for(std::optional<uint64_t> limit = {}, const std::string& device = "cpu",
                           int64_t replicas = 1) {
  return {.optimizer = adam(1e-3),
          .loss = SparseCategoricalCrossentropy{.from_logits = true},
          .hardware = {.device = device, .replicas = replicas, .memory_limit = limit}};
}

Plan plan_for(const Model& model, int64_t batch_size, const std::string& target) {
  return plan_training(model, options_for({}, "auto", automatic), {}, {.batch_size = batch_size}, {target});
}

double part(const Plan& plan, const std::string& name) {
  return static_cast<double>(std::ranges::find(plan.parts, name, &MemoryPart::name)->bytes);
}

TEST(Plan, CountsTheStateAndAddsUp) {
  const Model model = wide_model(1000);
  const Plan plan = plan_training(model, options_for(), {}, {.batch_size = 4, .run = RunOptions{}});
  const double weights = 4.0 * static_cast<double>(model.parameter_count());
  EXPECT_EQ(part(plan, "parameters"), weights);
  EXPECT_NEAR(part(plan, "optimizer"), 2 * weights, 100);
  EXPECT_NEAR(part(plan, "checkpoint"), 3 * weights, 100);
  uint64_t sum = 0;
  for (const MemoryPart& each : plan.parts) sum += each.bytes;
  EXPECT_EQ(sum, plan.peak_bytes);
  EXPECT_EQ(plan.layers[0].layer, "wide");
  EXPECT_FALSE(plan.is_estimate);
  // Forward and the weights' gradients for both layers, and the input's gradient for the second.
  EXPECT_EQ(plan.flops_per_step, 2 * 4 * ((2 * 1000 * 1000) + (3 * 1000 * 3)));
}

TEST(Plan, Bfloat16HalvesTheActivationsWhateverIsOdd) {
  const auto activations = [](int64_t filters, int64_t batch_size, Precision precision) {
    TrainerOptions options = options_for();
    options.hardware.precision = precision;
    return part(plan_training(deep_model(true, 32, filters), options, {}, {.batch_size = batch_size}), "activations");
  };
  for (const int64_t batch_size : {63, 64}) {
    EXPECT_LT(activations(16, batch_size, Precision::bfloat16), 0.55 * activations(16, batch_size, Precision::float32));
    // Some copies in float32 come and go.
    EXPECT_LT(activations(15, batch_size, Precision::bfloat16), 0.6 * activations(15, batch_size, Precision::float32));
  }
  EXPECT_LT(activations(16, 63, Precision::bfloat16), activations(16, 64, Precision::bfloat16));
}

TEST(Plan, AllocatesNothingOfAModelThatNoMachineCouldHold) {
  const Plan plan = plan_training(wide_model(1'000'000), options_for(), {});
  EXPECT_FALSE(plan.fits);
  EXPECT_GT(plan.peak_bytes, uint64_t{12} * 1'000'000 * 1'000'000);
}

TEST(Plan, TakesRemediesInTheirOrderAndOnlyAsFarAsNeeded) {
  const Model model = deep_model();
  const auto within = [&](std::optional<uint64_t> limit) {
    return plan_training(model, options_for(limit), {}, {.batch_size = 64});
  };
  const uint64_t unaided = within({}).peak_bytes;
  EXPECT_THAT(within(unaided).remedies, IsEmpty());
  EXPECT_THAT(within(unaided * 9 / 10).remedies, ElementsAre(StartsWith("rematerialisation")));
  const Plan quarter = within(unaided / 4);
  EXPECT_THAT(quarter.remedies, ElementsAre(StartsWith("rematerialisation"), StartsWith("gradient accumulation")));
  EXPECT_TRUE(quarter.fits);
  EXPECT_EQ(quarter.batch_size, 64);
  EXPECT_LE(quarter.peak_bytes, unaided / 4);
  EXPECT_EQ(quarter.unaided_peak_bytes, unaided);
}

TEST(Plan, ShortensTheStagingOfAStreamFirst) {
  const Dataset data(random_floats({4096, 256}, 1), random_labels(4096, 3, 2));
  const std::array models{wide_model(256), wide_model(256)};
  const History free = Trainer(models[0], options_for()).fit(as_stream(data, 32));
  const History tight = Trainer(models[1], options_for(4 * mebibyte)).fit(as_stream(data, 32));
  EXPECT_GT(free.plan.peak_bytes, 4 * mebibyte);
  EXPECT_THAT(tight.plan.remedies, ElementsAre(StartsWith("shorter input staging")));
  EXPECT_EQ(weights_of(models[0]), weights_of(models[1]));
}

TEST(Plan, SplitsBatchStatisticsOnlyWhenAsked) {
  const Model model = deep_model(true);
  const uint64_t limit = plan_training(model, options_for(), pictures(64), {.batch_size = 64}).peak_bytes / 4;
  const std::vector<Array> before = weights_of(model);
  Trainer trainer(model, options_for(limit));
  const std::filesystem::path folder = scratch_folder() / "run";
  EXPECT_THAT(error_of([&] { trainer.fit(pictures(64), {.batch_size = 64, .run = RunOptions{folder}}); }),
              AllOf(HasSubstr("out of memory"), HasSubstr("'conv2d"), HasSubstr("--accumulate"),
                    HasSubstr("--batch-size"), HasSubstr("--precision bfloat16 saves")));
  EXPECT_EQ(weights_of(model), before);
  EXPECT_FALSE(exists(folder));
  EXPECT_THAT(error_of([&] { trainer.fit(pictures(64), {.batch_size = 64, .accumulate = 2}); }),
              HasSubstr("--accumulate 4"));
  EXPECT_THAT(trainer.fit(pictures(64), {.batch_size = 64, .accumulate = 4}).plan.remedies,
              Contains(HasSubstr("4 parts of 16, with batch statistics of their own")));
}

TEST(Plan, HasAtLeastThePartsThatWereAskedFor) {
  for (const auto& [parts, text] : {std::pair{3, "3 parts of 11"}, {9, "11 parts of 3"}, {99, "32 parts of 1"}})
    EXPECT_THAT(plan_training(wide_model(4), options_for(), {}, {.accumulate = parts}).remedies,
                ElementsAre(HasSubstr(text)));
}

Dataset small_batch_and_large_one() {
  return Dataset([]() -> BatchReader {
    return [number = 0]() mutable {
      return ++number > 2 ? std::nullopt : std::optional(pictures(number == 1 ? 2 : 64).examples());
    };
  });
}

TEST(Plan, IsMadeAgainWhenAStreamsBatchGrows) {
  std::vector<Plan> plans;
  const auto keep = [&](const Plan& plan) { plans.push_back(plan); };
  Trainer(deep_model(), options_for(6 * mebibyte)).fit(small_batch_and_large_one(), {.on_plan = keep});
  EXPECT_EQ(plans.back().batch_size, 64);
  EXPECT_LE(plans.back().peak_bytes, 6 * mebibyte);
  EXPECT_THAT(plans.back().remedies, Contains(StartsWith("rematerialisation")));

  const std::array models{deep_model(true), deep_model(true)};
  Trainer(models[0], options_for()).fit(small_batch_and_large_one(), {.accumulate = 2});
  Trainer apart(models[1], options_for());
  for (const int64_t size : {2, 64}) apart.fit(pictures(size), {.batch_size = size, .shuffle = false, .accumulate = 2});
  EXPECT_EQ(weights_of(models[0]), weights_of(models[1]));
}

TEST(Plan, AnAutomaticBatchIsNotShrunkForTheOptimizersSake) {
  const Plan plan = plan_for(wide_model(25'000), automatic, "tpu-v2-8");
  EXPECT_TRUE(plan.fits);
  EXPECT_GE(plan.batch_size, 8 * 128);
}

TEST(Plan, CountsTheReplicasGradientsAsSuch) {
  const Plan plan = plan_training(wide_model(1000), options_for({}, "cpu", 2), {}, {.batch_size = 4});
  EXPECT_GE(part(plan, "gradients"), part(plan, "parameters"));
  EXPECT_LT(part(plan, "activations"), mebibyte);
}

TEST(Plan, AnAutomaticBatchIsTheLargestThatFits) {
  const Model model = deep_model();
  for (const auto& [limit, multiple] : {std::pair{12 * mebibyte, 8}, {100 * mebibyte, 128}}) {
    const auto with = [&, own = limit](int64_t size) {
      return plan_training(model, options_for(own), {}, {.batch_size = size});
    };
    const Plan plan = with(automatic);
    EXPECT_EQ(plan.batch_size % multiple, 0);
    EXPECT_THAT(plan.batch_reason, HasSubstr("fits in memory"));
    EXPECT_THAT(plan.remedies, IsEmpty());
    EXPECT_GT(with(plan.batch_size + multiple).unaided_peak_bytes, limit);
  }
}

TEST(Plan, AnAutomaticBatchLeavesAnEpochEnoughSteps) {
  const Dataset data(random_floats({11'000, 4}, 1), random_labels(11'000, 3, 2));
  const Plan plan = plan_training(wide_model(4), options_for({}, "cpu", 2), data, {.batch_size = automatic});
  EXPECT_EQ(plan.batch_size, 2 * 256);
  EXPECT_THAT(plan.batch_reason, HasSubstr("128 on each replica that leaves an epoch 20 steps"));
  Trainer trainer(wide_model(4), options_for());
  EXPECT_THAT(error_of([&] { trainer.fit(as_stream(data, 8), {.batch_size = automatic}); }),
              HasSubstr("its own batches"));
}

TEST(Plan, CountsValidationWhereThatTakesMore) {
  const Model model = deep_model();
  const FitOptions fit{.batch_size = 4, .validation = pictures(512), .validation_options = {.batch_size = 512}};
  const uint64_t alone = plan_training(model, options_for(), pictures(8), {.batch_size = 4}).peak_bytes;
  EXPECT_GT(plan_training(model, options_for(), pictures(8), fit).peak_bytes, 3 * alone);
  const History history = Trainer(model, options_for(2 * alone)).fit(pictures(8), fit);
  EXPECT_LE(history.plan.peak_bytes, 2 * alone);
  EXPECT_NEAR(history.validation.value().logs.at("loss"),
              Trainer(model, options_for()).evaluate(pictures(512)).logs.at("loss"), 1e-5);
}

TEST(Plan, AResumedRunKeepsItsBatchAndItsRemediesUnderAnotherLimit) {
  const Dataset data = pictures(640);
  const auto train = [&](const std::filesystem::path& folder, int64_t steps, std::optional<uint64_t> limit,
                         int64_t size) {
    const Model model = deep_model();
    const History history =
        Trainer(model, options_for(limit))
            .fit(data, {.steps = steps, .batch_size = size, .run = RunOptions{folder, ExistingRun::resume}});
    return std::pair(history.plan, weights_of(model));
  };
  for (const auto& [size, limit] : {std::pair{automatic, 5 * mebibyte}, {32, 2 * mebibyte}}) {
    const std::filesystem::path folder = scratch_folder();
    const auto [plan, weights] = train(folder / "whole", 4, limit, size);
    EXPECT_TRUE(size == automatic ? plan.batch_size < 32 : !plan.remedies.empty());
    train(folder / "broken", 2, limit, size);
    const auto [resumed, resumed_weights] = train(folder / "broken", 4, {}, size);
    EXPECT_EQ(resumed.batch_size, plan.batch_size);
    EXPECT_EQ(resumed.remedies, plan.remedies);
    EXPECT_EQ(resumed_weights, weights);
  }
}

TEST(Target, AModelALittleOverATpuV2GetsAPlanThatFits) {
  const Plan plan = plan_for(deep_model(true, 64, 128), 8 * 384, "tpu-v2-8");
  const auto limit = static_cast<double>(plan.limit_bytes.value());
  EXPECT_NEAR(limit / (1 << 30), 7.48, 1e-6);
  EXPECT_GT(static_cast<double>(plan.unaided_peak_bytes), limit);
  EXPECT_LT(static_cast<double>(plan.unaided_peak_bytes), 1.25 * limit);
  EXPECT_TRUE(plan.fits && plan.is_estimate);
  EXPECT_THAT(plan.remedies, ElementsAre(StartsWith("rematerialisation")));
  EXPECT_GT(plan.seconds_per_step.value(), plan.flops_per_step / (4 * 46e12));
}

TEST(Target, OptimizerStateIsShardedOrElseNamedAsTheCause) {
  // 2.3 GiB of weights, and twice that of Adam's.
  const Model model = wide_model(25'000);
  const Plan board = plan_for(model, 64, "tpu-v2-8");
  EXPECT_TRUE(board.fits);
  EXPECT_THAT(board.remedies, Contains(StartsWith("sharded optimizer")));
  const Plan one = plan_for(model, 64, "tpu-v2");
  EXPECT_FALSE(one.fits);
  EXPECT_THAT(one.diagnosis, AllOf(HasSubstr("no batch size will help"), HasSubstr("--optimizer sgd"),
                                   HasSubstr("more devices"), Not(HasSubstr("--batch-size"))));
}

TEST(Target, OutOfMemoryNamesTheLayerAndItsPadding) {
  // Both the batch and the filters are far short of the 128 that one of them is padded to.
  const Model model = sequential({4096, 4096, 8}, {Layer(Conv2D{.filters = 8, .kernel_size = 3}, {"thin"}),
                                                   BatchNormalization{}, GlobalAveragePooling2D{}, Dense{3}});
  const Plan plan = plan_for(model, 8, "tpu-v2");
  ASSERT_FALSE(plan.fits);
  const LayerMemory thin = *std::ranges::find(plan.layers, "thin", &LayerMemory::layer);
  EXPECT_NEAR(static_cast<double>(thin.padding_bytes) / static_cast<double>(thin.bytes), 15.0 / 16, 0.01);
  EXPECT_THAT(plan.diagnosis, HasSubstr("'thin': " + size_text(thin.bytes) + ", of which " +
                                        size_text(thin.padding_bytes) + " is padding"));
}

TEST(Target, TilesFollowTheRules) {
  EXPECT_EQ(tiled_bytes({DType::float32, {128, 256}}), 128 * 256 * 4);
  EXPECT_EQ(tiled_bytes({DType::float32, {9, 129}}), 16 * 256 * 4);
  EXPECT_EQ(tiled_bytes({DType::float32, {128, 10, 10, 3}}), 128 * 100 * 8 * 4);
}

TEST(Target, IsRefusedWithTheChoices) {
  EXPECT_THAT(error_of([] { plan_for(wide_model(4), 8, "tpu-v9"); }), AllOf(HasSubstr("tpu-v5e"), HasSubstr("h100")));
  EXPECT_THAT(error_of([] { plan_for(wide_model(4), 8, "h100-200x8"); }), HasSubstr("over 1024 devices"));
  EXPECT_EQ(plan_for(wide_model(4), 64, "tpu-v5e-64").replicas, 64);
  EXPECT_EQ(plan_for(wide_model(4), 8, "tpu-v4-8").replicas, 4);
}

History fit_on_plugin(const std::string& fault, std::optional<uint64_t> limit = {}) {
  const std::string device = "pjrt:" + install_faulty_plugin(scratch_folder() / "plugin.so", fault).string();
  std::vector<Layer> layers{Dense{16}, BatchNormalization{}};
  for (int i = 0; i < 6; ++i) layers.emplace_back(Dense{16, Activation::tanh});
  TrainerOptions options = options_for(limit, device);
  options.optimizer = sgd(0.1);
  return Trainer(sequential({4}, layers), options)
      .fit({random_floats({8192, 4}, 1), random_labels(8192, 3, 2)}, {.batch_size = 8192});
}

TEST(Accelerator, OutOfMemoryInItsCompilerTriesTheNextRemedy) {
  const History history = fit_on_plugin("full-unless-rematerialized");
  EXPECT_THAT(history.plan.remedies, Contains(StartsWith("rematerialisation")));
  EXPECT_EQ(history.progress.steps, 1);
  EXPECT_THAT(error_of([] { fit_on_plugin("full"); }),
              AllOf(HasSubstr("8.29G of 7.48G"), HasSubstr("The largest layers")));
}

TEST(Accelerator, ItsCompilerRefusesARunAndAnEstimateNeverDoes) {
  EXPECT_THAT(error_of([] { fit_on_plugin("one-mebibyte"); }), HasSubstr("the limit is 1.00 MiB"));
  std::string warnings;
  const WarningScope scope([&](const std::string& warning) { warnings += warning; });
  EXPECT_EQ(fit_on_plugin("no-memory-stats", mebibyte).progress.steps, 1);
  EXPECT_THAT(warnings, HasSubstr("by an estimate"));
}

TEST(Host, TheTightestControlGroupSetsTheLimit) {
  const std::filesystem::path root = scratch_folder();
  const auto put = [&](const std::string& name, const std::string& text) {
    create_folder((root / name).parent_path());
    write_file(root / name, text, Durability::cached);
  };
  const auto free_mebibytes = [&] {
    return (static_cast<double>(attainable_bytes(root)) - static_cast<double>(resident_bytes())) / mebibyte;
  };
  put("proc/meminfo", "MemTotal: 200000000 kB\nMemAvailable: 134217728 kB\n");
  EXPECT_NEAR(free_mebibytes(), 131'072, 16);
  put("proc/self/cgroup", "0::/jobs/one\n");
  put("sys/fs/cgroup/jobs/one/memory.max", "max\n");
  put("sys/fs/cgroup/jobs/memory.max", std::to_string(65'536 * mebibyte) + "\n");
  put("sys/fs/cgroup/jobs/memory.stat", "anon " + std::to_string(49'152 * mebibyte) + "\n");
  EXPECT_NEAR(free_mebibytes(), 16'384, 16);
}

}  // namespace
}  // namespace fulltilt::test
