// The programs that a GPU and a TPU would get, run by the CPU plugin posing as each.
#include "backend/pjrt/compile_request.h"
#include "backend/pjrt/gpu_rewrites.h"
#include "backend/pjrt/segmented_loop.h"
#include "backend/pjrt/xla_flags.h"
#include "check/agreement.h"
#include "device/open_backend.h"
#include "graph/primitives.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

HardwareOptions posing(const std::string& as, int64_t replicas = 1) {
  return {.device = "pjrt:" + install_faulty_plugin(scratch_folder() / "plugin.so", as).string(), .replicas = replicas};
}

class Targets : public OnEachDevice {
 protected:
  static std::vector<float> losses(const Model& model, const Dataset& data, const HardwareOptions& hardware) {
    return Trainer(model, {.optimizer = sgd(0.05),
                           .loss = SparseCategoricalCrossentropy{.from_logits = true},
                           .hardware = hardware})
        .fit(data, {.epochs = 2, .batch_size = 4, .validation = data})
        .step_losses;
  }

  static auto near(const std::vector<float>& expected, float by) {
    return ::testing::Pointwise(::testing::FloatNear(by), expected);
  }

  static Model dense() { return sequential({5}, {Dense{8, Activation::sigmoid}, Dropout{0.2}, Dense{3}}); }
  static Model convolutional() {
    return sequential({6, 6, 2},
                      {Conv2D{.filters = 4, .kernel_size = 3, .padding = Padding::same}, BatchNormalization{},
                       MaxPooling2D{}, Conv2D{.filters = 4, .kernel_size = 2}, Flatten{}, Dense{3}});
  }

  Dataset rows{random_floats({160, 5}, 1), random_labels(160, 3, 1)};
  Dataset images{random_floats({160, 6, 6, 2}, 1), random_labels(160, 3, 1)};
  std::string warnings;
  WarningScope scope{[this](const std::string& text) { warnings += text; }};
};
INSTANTIATE_TEST_SUITE_P(, Targets, ::testing::Values("pjrt"), device_label);

TEST_P(Targets, EveryPrimitiveAndGradientMatchesTheReference) {
  for (const char* platform : {"cuda", "tpu"}) {
    const auto backend = open_backend(posing(platform));
    EXPECT_THAT(disagreements(*backend, primitive_cases()), ElementsAre()) << platform;
  }
}

TEST_P(Targets, StatisticsInOnePassSurviveALargeMean) {
  const Tensor x = floats({64, 5, 5, 3});
  const Normalized found = normalize(x + 1000, {0, 1, 2}, 1e-3);
  const Program program{{{x}, {found.variance}}};
  const std::vector arguments{random_floats(x.shape(), 1)};
  EXPECT_EQ(first_difference(run_once(*open_backend(posing("cuda")), program, arguments),
                             run_once(*open_backend({.device = "reference"}), program, arguments), 1e-4),
            "");
}

TEST_P(Targets, ProductsThatAreSummedOrSplitMatchTheReference) {
  const auto gpu = open_backend(posing("cuda"));
  const auto reference = open_backend({.device = "reference"});
  for (const auto& [batch, depth] : {std::pair(1, 5), {17, 784}, {32, 600}, {50, 1000}, {64, 787}}) {
    const Tensor x = floats({batch, depth});
    const Tensor kernel = floats({depth, 6});
    const Tensor y = matmul(x, kernel);
    const Program program{{{x, kernel}, {y, dot(x, y, {{0}, {0}})}}};
    const std::vector arguments{random_floats(x.shape(), 1), random_floats(kernel.shape(), 2)};
    EXPECT_EQ(first_difference(run_once(*gpu, program, arguments), run_once(*reference, program, arguments), 1e-5), "");
  }
}

TEST_P(Targets, ColumnSumsInPartsMatchTheReference) {
  const auto gpu = open_backend(posing("cuda"));
  const auto reference = open_backend({.device = "reference"});
  const std::vector<std::tuple<Shape, Axes, bool>> cases{
      {{4096, 5}, {0}, true},  {{30, 77, 3, 4}, {0, 1}, true}, {{8, 12, 12, 33}, {0, 1, 2}, true},
      {{1031, 5}, {0}, false}, {{5, 2048}, {1}, false},        {{32, 64}, {0, 1}, false}};
  for (const auto& [shape, axes, is_split] : cases) {
    const Tensor x = floats(shape);
    const Program program{{{x}, {mean(x, axes)}}};
    const Graph split = pjrt::split_column_sums(program.graph);
    EXPECT_EQ(std::ranges::count(split.nodes(), Op::ReduceSum, &Node::op), is_split ? 2 : 1) << to_string(shape);
    const std::vector arguments{random_floats(shape, 1)};
    EXPECT_EQ(first_difference(run_once(*gpu, program, arguments), run_once(*reference, program, arguments), 1e-5), "");
  }
}

TEST_P(Targets, ALoopInSegmentsTakesTheSameSteps) {
  HardwareOptions gpu = posing("cuda");
  const std::vector<float> expected = losses(convolutional(), images, {.device = "cpu"});
  gpu.steps_per_execution = 1;
  const std::vector<float> singly = losses(convolutional(), images, gpu);
  EXPECT_THAT(singly, near(expected, 1e-3));
  gpu.steps_per_execution = 37;
  EXPECT_EQ(losses(convolutional(), images, gpu), singly);
  EXPECT_THAT(losses(dense(), rows, posing("cuda", 2)), near(losses(dense(), rows, {.device = "cpu"}), 1e-4));
  EXPECT_EQ(warnings, "");
}

TEST_P(Targets, AutomaticExecutionsTakeWholeSegments) {
  Trainer trainer(
      convolutional(),
      {.optimizer = sgd(0.05), .loss = SparseCategoricalCrossentropy{.from_logits = true}, .hardware = posing("cuda")});
  EXPECT_THAT(trainer.fit(images, {.epochs = 3, .batch_size = 4}).steps_per_execution, ::testing::AnyOf(16, 32));
}

TEST_P(Targets, EachBranchOfALoopInSegmentsIsAProgram) {
  const TensorType number{DType::int32, {}};
  const auto parameters = [&] { return std::vector{floats({}), parameter({DType::int32, {8}}), parameter(number)}; };
  const auto appending = [&](int digit) {
    const std::vector x = parameters();
    return Graph{x, {(10 * x[0]) + digit}};
  };
  const std::vector inner = parameters();
  const Graph body{inner,
                   switch_case({appending(1), appending(2)}, {inner[0], inner[1], inner[2], take(inner[1], inner[2])})};
  const std::vector outer = parameters();
  const Program program{{outer, counted_loop(body, outer)}, 1};
  EXPECT_EQ(pjrt::in_segments(program, {.platform = pjrt::Platform::cuda}).value().branches.size(), 2);

  const std::vector branches{1, 0, 0, 1, 1, 0, 0, 0};
  for (const char* gpu : {"cuda", "cuda-without-graphs"}) {
    const auto backend = open_backend(posing(gpu));
    const auto executable = backend->compile(program);
    const std::vector arguments{backend->upload(Array::scalar(7.0F)), backend->upload(Array({8}, branches)),
                                backend->upload(Array::scalar(5))};
    EXPECT_EQ(backend->download(*executable->run(arguments, Trips{5, branches})[0]).at(0), 721'122);
  }
}

TEST_P(Targets, ALoopThatFailsItsTrialFallsBackWithANote) {
  const std::vector<float> expected = losses(dense(), rows, posing("cuda"));
  EXPECT_EQ(warnings, "");
  for (const auto& [gpu, reason] : {std::pair("cuda-without-graphs", "no conditional nodes"),
                                    {"cuda-with-wrong-graphs", "its results are wrong"}}) {
    warnings.clear();
    EXPECT_THAT(losses(dense(), rows, posing(gpu)), near(expected, 1e-5));
    EXPECT_THAT(warnings, ::testing::StartsWith("a loop in one CUDA graph does not work on this device"));
    EXPECT_THAT(warnings, ::testing::EndsWith(reason));
  }
}

TEST_P(Targets, ConcurrentKernelsThatFailTheirTrialFallBackWithANote) {
  const auto losses_on = [&](const std::string& plugin, int64_t replicas = 1) {
    HardwareOptions gpu = posing(plugin, replicas);
    gpu.memory_limit = uint64_t{1} << 30;
    return losses(convolutional(), images, gpu);
  };
  const std::vector<float> expected = losses_on("cuda-without-concurrency");
  EXPECT_EQ(losses_on("cuda-of-late"), expected);
  EXPECT_THAT(losses_on("cuda-without-concurrency-on-two-of-late", 2), near(expected, 1e-3));
  EXPECT_EQ(warnings, "");
  EXPECT_EQ(losses_on("cuda-without-concurrency-of-late"), expected);
  EXPECT_THAT(warnings, ::testing::StartsWith("a CUDA graph of concurrent kernels does not work on this device"));
  EXPECT_THAT(warnings, ::testing::EndsWith("no branches"));
}

TEST(XlaFlags, KernelsAreConcurrentOnlyWhereTheirValuesFitFourTimes) {
  const Tensor x = floats({1024, 256});
  const Graph two_mebibytes{{x}, {tanh(exp(x))}};
  const auto is_concurrent_in = [&](uint64_t mebibytes) {
    pjrt::Target target = pjrt::Target::of(pjrt::Platform::cuda, 90, MatmulPrecision::standard);
    target.memory_bytes = mebibytes << 20;
    const pjrt::Settings flags = pjrt::xla_flags_for(two_mebibytes, target);
    // That would keep the program out of the cache.
    EXPECT_FALSE(pjrt::asks_for_graph_loops(flags));
    return flags.contains("xla_gpu_command_buffer_scheduling_mode");
  };
  EXPECT_TRUE(is_concurrent_in(8));
  EXPECT_FALSE(is_concurrent_in(7));
  EXPECT_FALSE(is_concurrent_in(0));
}

TEST(XlaFlags, ManyConvolutionsStayOutOfTheGraph) {
  pjrt::Target target = pjrt::Target::of(pjrt::Platform::cuda, 90, MatmulPrecision::standard);
  target.memory_bytes = uint64_t{1} << 30;
  const Tensor x = floats({2, 4, 4, 3});
  const Tensor kernel = floats({1, 1, 3, 3});
  Tensor y = x;
  for (int count = 1; count <= 9; ++count) {
    y = conv(y, kernel);
    EXPECT_EQ(pjrt::xla_flags_for({{x, kernel}, {y}}, target).contains("xla_gpu_enable_command_buffer"), count <= 8);
  }
}

TEST_P(Targets, AttentionThatFailsItsTrialFallsBackWithANote) {
  const auto attending = [] {
    const Symbol words = input({16, 8});
    return Model({words}, {Layer(Dense{3})(Layer(Flatten{})(Layer(MultiHeadAttention{2, 8})({words, words})))});
  };
  const Dataset texts(random_floats({16, 16, 8}, 1), random_labels(16, 3, 1));
  HardwareOptions gpu = posing("cuda");
  gpu.precision = Precision::bfloat16;
  EXPECT_THAT(losses(attending(), texts, gpu), near(losses(attending(), texts, {.device = "cpu"}), 0.03));
  EXPECT_THAT(warnings, ::testing::StartsWith("cuDNN's fused attention in bfloat16 does not work on this device"));
}

TEST(CompileRequest, PassesManyArgumentsToATpuAsATuple) {
  const auto options = [](size_t arguments, pjrt::Platform platform) {
    return pjrt::CompileRequest({.text = "", .arguments = arguments}, platform, {0}, {}).options();
  };
  // Field 2 of CompileOptionsProto, as true.
  EXPECT_EQ(options(2001, pjrt::Platform::tpu), "\x10\x01" + options(2000, pjrt::Platform::tpu));
  EXPECT_EQ(options(2001, pjrt::Platform::cuda), options(2000, pjrt::Platform::cuda));
}

}  // namespace
}  // namespace fulltilt::test
