// Each piece of advice is provoked, and stays silent where it does not apply.
#include "profile/advisor.h"

#include <thread>

#include "testing.h"

namespace fulltilt::test {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;

std::optional<Advice> with_code(const std::vector<Advice>& advice, const std::string& code) {
  const auto found = std::ranges::find(advice, code, &Advice::code);
  return found == advice.end() ? std::nullopt : std::optional(*found);
}

std::optional<Advice> from_clock(const Timing& timing, const std::string& code) {
  return with_code(advise({}, {}, timing), code);
}

TrainerOptions options_for(const HardwareOptions& hardware) {
  return {.optimizer = adam(1e-3), .loss = SparseCategoricalCrossentropy{.from_logits = true}, .hardware = hardware};
}

std::optional<Advice> from_plan(const Model& model, int64_t batch_size, const std::string& target,
                                const std::string& code, const HardwareOptions& hardware = {}) {
  return with_code(plan_training(model, options_for(hardware), {}, {.batch_size = batch_size}, {target}).advice, code);
}

Model dense_model(int64_t width) {
  return sequential({1024},
                    {Layer(Dense{width, Activation::relu}, {"hidden"}), Dense{1024, Activation::relu}, Dense{10}});
}

TEST(Advice, IdleAccelerator) {
  const RunContext on_cpu{.device = {.name = "cpu"},
                          .roofline = Roofline{1e11, 1e10},
                          .work = {{.layer = "dense", .phase = Phase::forward, .op = Op::Dot, .flops = 1e10}}};
  EXPECT_FALSE(with_code(advise(on_cpu, {.batch_size = 32}), "idle-accelerator"));
  RunContext beside_gpu = on_cpu;
  beside_gpu.unused_accelerator = "gpu";
  EXPECT_THAT(with_code(advise(beside_gpu, {.batch_size = 32}), "idle-accelerator").value().message,
              HasSubstr("--device gpu"));
  EXPECT_EQ(from_plan(dense_model(128), 256, "tpu-v5e-8", "idle-accelerator", {.replicas = 2}).value().gain, 4);
  EXPECT_FALSE(from_plan(dense_model(128), 256, "tpu-v5e-8", "idle-accelerator"));
}

TEST(Advice, InputBound) {
  Timing timing{.execution = 1, .input = 3, .steps = 100, .executions = 100, .input_kind = InputKind::stream};
  EXPECT_DOUBLE_EQ(from_clock(timing, "input-bound").value().gain, 4);
  timing.input_kind = InputKind::files;
  timing.cores = 4;
  EXPECT_THAT(from_clock(timing, "input-bound").value().message,
              AllOf(HasSubstr("75%"), HasSubstr("--input-threads 4")));
  timing.input_threads = 4;
  EXPECT_THAT(from_clock(timing, "input-bound").value().message, EndsWith("would read the examples faster."));
  timing.caching = Caching::whole;
  EXPECT_THAT(from_clock(timing, "input-bound").value().message, HasSubstr("only the first epoch waits"));
  timing.caching = Caching::partial;
  EXPECT_THAT(from_clock(timing, "input-bound").value().message, HasSubstr("Only more cores"));
  timing.epochs = 3;
  EXPECT_THAT(from_clock(timing, "input-bound").value().message, HasSubstr("Raise --memory-limit"));
  EXPECT_DOUBLE_EQ(from_clock(timing, "input-bound").value().gain, 2);
  timing.share_of_stored_pixels = 0.2;
  EXPECT_DOUBLE_EQ(from_clock(timing, "input-bound").value().gain, 2.5);
  EXPECT_THAT(from_clock(timing, "input-bound").value().message, HasSubstr("fulltilt prepare --image-size"));
  timing.input = 0.05;
  EXPECT_FALSE(from_clock(timing, "input-bound"));
}

TEST(Advice, DispatchBound) {
  Timing timing{.execution = 1, .launch = 1, .steps = 10'000, .executions = 10'000, .steps_per_execution = 1};
  EXPECT_DOUBLE_EQ(from_clock(timing, "dispatch-bound").value().gain, 2);
  timing.steps_per_execution = automatic;
  EXPECT_FALSE(from_clock(timing, "dispatch-bound"));
  timing.steps_per_execution = 1;
  timing.launch = 0.02;
  EXPECT_FALSE(from_clock(timing, "dispatch-bound"));
}

TEST(Advice, CallbackBound) {
  // A callback after every step also costs the launches that it forces.
  Timing timing{
      .execution = 1, .launch = 0.5, .callbacks = 0.5, .steps = 1000, .executions = 1000, .callback_interval = 1};
  EXPECT_DOUBLE_EQ(from_clock(timing, "callback-bound").value().gain, 2 / 1.1);
  EXPECT_FALSE(from_clock(timing, "dispatch-bound"));
  timing = {.execution = 1, .checkpoints = 1, .steps = 1000, .executions = 100, .checkpoint_interval = 10};
  EXPECT_THAT(from_clock(timing, "callback-bound").value().message, HasSubstr("--checkpoint-every 100"));
  timing.checkpoints = 0.02;
  EXPECT_FALSE(from_clock(timing, "callback-bound"));
  // Tiny epochs, each with its checkpoint and its line of progress.
  timing = {.execution = 0.1,
            .callbacks = 0.1,
            .checkpoints = 1,
            .steps = 600,
            .executions = 300,
            .epochs = 300,
            .checkpoint_interval = 1000};
  EXPECT_FALSE(from_clock(timing, "callback-bound"));
  // A line of progress that lost its core once, and a callback that is slow in each epoch.
  timing = {.execution = 0.05, .callbacks = 0.012, .steps = 600, .executions = 5, .epochs = 5};
  EXPECT_FALSE(from_clock(timing, "callback-bound"));
  timing.callbacks = 0.05;
  EXPECT_THAT(from_clock(timing, "callback-bound").value().message, HasSubstr("every tenth epoch"));
}

TEST(Advice, AlreadyBusy) {
  EXPECT_THAT(
      from_clock({.execution = 10, .launch = 0.02, .steps = 20, .executions = 20}, "already-busy").value().message,
      HasSubstr("more steps per execution will not help"));
  EXPECT_FALSE(from_clock({.execution = 10, .launch = 2, .steps = 20, .executions = 20}, "already-busy"));
}

TEST(Advice, SmallBatch) {
  EXPECT_THAT(from_plan(dense_model(1024), 8, "tpu-v5e", "small-batch").value().message, HasSubstr("--batch-size 128"));
  EXPECT_FALSE(from_plan(dense_model(1024), 128, "tpu-v5e", "small-batch"));
  // With so few examples, a larger batch would leave an epoch too few steps.
  const Dataset few(random_floats({200, 1024}, 1), random_labels(200, 10, 2));
  EXPECT_FALSE(with_code(plan_training(dense_model(1024), options_for({}), few, {.batch_size = 8}, {"tpu-v5e"}).advice,
                         "small-batch"));
}

TEST(Advice, Padding) {
  EXPECT_THAT(from_plan(dense_model(130), 4096, "tpu-v5e", "padding").value().message,
              AllOf(HasSubstr("'hidden' has 130"), HasSubstr("49%"), HasSubstr("size, 128")));
  EXPECT_FALSE(from_plan(dense_model(128), 4096, "tpu-v5e", "padding"));
  EXPECT_FALSE(from_plan(dense_model(130), 4096, "h100", "padding"));
}

TEST(Advice, MaxPool) {
  const auto pooled = [](const LayerConfig& pooling) {
    return sequential({64, 64, 3}, {Conv2D{.filters = 128, .kernel_size = 3}, Layer(pooling, {"pool"}),
                                    GlobalAveragePooling2D{}, Dense{10}});
  };
  const HardwareOptions narrow{.precision = Precision::bfloat16};
  EXPECT_THAT(from_plan(pooled(MaxPooling2D{}), 128, "tpu-v5e", "max-pool", narrow).value().message,
              HasSubstr("'pool'"));
  EXPECT_FALSE(from_plan(pooled(AveragePooling2D{}), 128, "tpu-v5e", "max-pool", narrow));
  EXPECT_FALSE(from_plan(pooled(MaxPooling2D{}), 128, "h100", "max-pool", narrow));
}

TEST(Advice, Precision) {
  const HardwareOptions exact{.matmul_precision = MatmulPrecision::highest};
  EXPECT_GT(from_plan(dense_model(1024), 4096, "tpu-v5e", "precision", exact).value().gain, 2);
  // By default a TPU multiplies float32 as fast as bfloat16, which can then only halve the bytes.
  EXPECT_LT(from_plan(dense_model(1024), 4096, "tpu-v5e", "precision").value().gain, 2);
  EXPECT_FALSE(from_plan(dense_model(1024), 4096, "tpu-v5e", "precision", {.precision = Precision::bfloat16}));
  // The update of the weights is all that this step does.
  EXPECT_FALSE(from_plan(dense_model(1024), 1, "tpu-v5e", "precision"));
}

TEST(Advice, PrecisionOnACpuTakesTheInstructionsAndLargeProducts) {
  const auto advice_for = [](bool has_bfloat16, int64_t side, double speedup = 2, Precision precision = {}) {
    const Work product{
        .layer = "dense", .phase = Phase::forward, .op = Op::Dot, .flops = 1e10, .depth = side, .width = side};
    return with_code(advise({.device = {.name = "cpu", .has_bfloat16 = has_bfloat16, .precision = precision},
                             .roofline = Roofline{1e11, 1e10},
                             .work = {product},
                             .bfloat16_speedup = speedup},
                            {.batch_size = 32}),
                     "precision");
  };
  EXPECT_THAT(advice_for(true, 512).value().gain, AllOf(::testing::Gt(1.3), ::testing::Le(2)));
  EXPECT_FALSE(advice_for(false, 512));
  EXPECT_FALSE(advice_for(true, 16));
  // The gain follows the measured rate.
  EXPECT_FALSE(advice_for(true, 512, 0.7));
  EXPECT_THAT(advice_for(true, 512, 6).value().gain, AllOf(::testing::Gt(4), ::testing::Le(6)));
  // A run in bfloat16 hears if its products are too small to gain.
  EXPECT_FALSE(advice_for(true, 512, 2, Precision::bfloat16));
  EXPECT_THAT(advice_for(true, 16, 2, Precision::bfloat16).value().message, HasSubstr("float32 may be faster"));
}

using Profiled = OnEachDevice;
FULLTILT_ON_EACH_DEVICE(Profiled);

double seconds_of(const Profile& profile, const std::string& activity) {
  return std::ranges::find(profile.time, activity, &TimeSpent::activity)->seconds;
}

TEST_P(Profiled, TheTimesAddUpAndACallbackIsBlamedForItsOwn) {
  const Dataset data(random_floats({64, 4}, 1), random_labels(64, 3, 2));
  const Callback sleeper{.on_step = [](Training&) { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }};
  const History history =
      Trainer(sequential({4}, {Layer(Dense{3}, {"only"})}), options_for({.device = GetParam(), .replicas = 1}))
          .fit(data, {.batch_size = 8, .validation = data, .callbacks = {sleeper}, .profile = true});
  const Profile& profile = history.profile;
  double in_loop = 0;
  for (const char* activity : {"input", "transfer", "execution", "callbacks", "checkpoint", "launch"})
    in_loop += seconds_of(profile, activity);
  EXPECT_NEAR(in_loop, history.progress.seconds, 1e-9);
  EXPECT_GE(seconds_of(profile, "callbacks"), 8 * 0.019);
  EXPECT_GT(seconds_of(profile, "validation"), 0);
  EXPECT_NEAR(profile.flops_per_second * history.progress.seconds, 64 * 2 * 2 * 4 * 3, 1e-3);
  EXPECT_EQ(profile.layers_are_estimated, GetParam() != "cpu");
  EXPECT_GT(std::ranges::find(profile.layers, "only", &LayerTime::layer)->seconds(), 0);
  EXPECT_TRUE(with_code(profile.advice, "callback-bound"));
}

}  // namespace
}  // namespace fulltilt::test
