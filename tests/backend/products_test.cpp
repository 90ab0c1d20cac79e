// Random dots and convolutions with fused epilogues, in sizes that reach every way of tiling them.
#include "backend/cpu/codegen/jit.h"
#include "backend/cpu/codegen/tiling.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/lowering/fusion.h"
#include "backend/cpu/lowering/passes.h"
#include "backend/product_checks.h"
#include "backend/reference/reference_backend.h"
#include "check/agreement.h"
#include "check/random_products.h"
#include "core/integers.h"
#include "core/random.h"
#include "graph/primitives.h"
#include "graph/print.h"
#include "testing.h"
#include "transforms/transforms.h"

namespace fulltilt::test {
namespace {

TEST(CpuProducts, RandomConvolutionsMatchTheReference) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed, "convolution");
    const WindowSpec spec = random_windows(random, {1, 2, 3}, {1, 1, 2});
    expect_agreement(spec, one_of(random, {3, 32, 70, 265}));
  }
}

TEST(CpuProducts, RandomConvolutionsInBfloat16MatchTheReference) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed, "bfloat16");
    WindowSpec spec = random_windows(random, {1, 2, 3}, {1, 1, 2});
    spec.input[0] = one_of(random, {1, 2, 4, 7, 14});
    spec.input[3] = one_of(random, {6, 16, 35, 38});
    expect_agreement(spec, one_of(random, {2, 3, 32, 70, 266}), DType::bfloat16);
  }
}

TEST(CpuProducts, RandomGroupedConvolutionsInBfloat16MatchTheReference) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Random random(seed, "grouped");
    WindowSpec spec = random_windows(random, {1, 2, 3}, {1, 1, 2});
    spec.groups = one_of(random, {2, 3, 8});
    spec.input[3] = spec.groups * one_of(random, {1, 3, 16});
    expect_agreement(spec, spec.groups * one_of(random, {1, 2, 16}), DType::bfloat16);
  }
}

TEST(CpuProducts, RandomDepthwiseConvolutionsMatchTheReference) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed, "depthwise");
    WindowSpec spec = random_windows(random, {1, 2, 3, 5, 7}, {1, 1, 2});
    spec.input[0] = one_of(random, {1, 3});
    spec.input[2] += one_of(random, {0, 12, 45});
    spec.groups = spec.input[3] = one_of(random, {2, 5, 16, 35, 150});
    expect_agreement(spec, spec.groups, seed % 3 == 0 ? DType::bfloat16 : DType::float32);
  }
}

class LargeProducts : public ::testing::TestWithParam<uint64_t> {};
INSTANTIATE_TEST_SUITE_P(Seeds, LargeProducts, ::testing::Range<uint64_t>(0, 20));

TEST_P(LargeProducts, OfRandomShapesAreExact) {
  cpu::Target target = cpu::host_target();
  target.uses_winograd = false;
  const std::unique_ptr<Backend> backend = cpu::make_backend(target, 1 + static_cast<int>(GetParam() % 2));
  for (uint64_t kind = 0; kind < 8; ++kind) EXPECT_EQ(check_random_product(*backend, (8 * GetParam()) + kind, 0), "");
}

TEST(CpuProducts, ThreadsDoNotChangeTheirRounding) {
  const WindowAxis same{3, 1, 1, 1, 1};
  const WindowSpec spec{{16, 13, 13, 40}, {same, same}};
  const Tensor images = floats(spec.input);
  // For the last product, the threads shrink NC to a single micro-panel.
  const WindowSpec small{{8, 8, 8, 24}, {same, same}};
  for (const Tensor& product : {apply(Op::Conv, {images, floats(spec.kernel(150))}, spec),
                                apply(Op::ConvKernelGrad, {images, floats(spec.output(150))}, spec),
                                apply(Op::ConvKernelGrad, {floats(small.input), floats(small.output(32))}, small)}) {
    for (const Graph& graph :
         {with_epilogue(product), with_epilogue(product, DType::bfloat16), Graph{product.node().operands, {product}}}) {
      const std::vector<Array> arguments = random_arguments(graph);
      const std::vector<Array> expected = run_once(*cpu::make_backend(1), {graph}, arguments);
      EXPECT_EQ(run_once(*cpu::make_backend(7), {graph}, arguments), expected);
    }
  }
}

TEST(CpuProducts, ManyThreadsShareTheRowsOfAProductThatHasSums) {
  const Graph graph = with_epilogue(matmul(floats({500, 512}), floats({512, 130})));
  const cpu::Kernel kernel = cpu::fuse(graph, 0).back().kernel.value();
  cpu::Gemm gemm = kernel.gemm.value();
  gemm.threads = 32;
  EXPECT_GE(cpu::tile_gemm(kernel, gemm, cpu::host_target()).tasks, 32);
  const std::vector<Array> arguments = random_arguments(graph);
  EXPECT_EQ(run_once(*cpu::make_backend(32), {graph}, arguments), run_once(*cpu::make_backend(1), {graph}, arguments));
}

TEST(CpuProducts, TwoThreadsGetEvenSharesOfAWideProduct) {
  for (const int64_t columns : {700, 768, 784, 1300}) {
    const Graph graph = with_epilogue(matmul(floats({64, 128}), floats({128, columns})));
    const cpu::Kernel kernel = cpu::fuse(graph, 0).back().kernel.value();
    cpu::Gemm gemm = kernel.gemm.value();
    gemm.threads = 2;
    const cpu::GemmTiling tiling = cpu::tile_gemm(kernel, gemm, {"AVX-512", 16, 32});
    // Each task goes to the thread that is free first.
    std::array<int64_t, 2> shares{};
    for (int64_t task = 0; task < tiling.tasks; ++task)
      *std::ranges::min_element(shares) += std::min(tiling.nc, columns - (task % tiling.n_panels * tiling.nc));
    EXPECT_LE(2 * std::ranges::max(shares), 3 * std::ranges::min(shares)) << columns;
    const std::vector<Array> arguments = random_arguments(graph);
    EXPECT_EQ(run_once(*cpu::make_backend(2), {graph}, arguments), run_once(*cpu::make_backend(1), {graph}, arguments));
  }
}

TEST(CpuProducts, ConvolutionsOverOneChannelMatchTheReference) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    Random random(seed, "grey");
    WindowSpec spec = random_windows(random, {1, 3, 5}, {1, 1, 2});
    spec.input[2] += 17;
    spec.input[3] = spec.axes[1].stride = 1;
    expect_agreement(spec, one_of(random, {3, 32}), seed % 2 == 0 ? DType::bfloat16 : DType::float32);
  }
}

TEST(CpuProducts, DeepConvolutionsMatchTheReference) {
  const WindowAxis same{3, 1, 1, 1, 1};
  expect_agreement({{4, 2, 2, 267}, {same, same}}, 259);
  expect_agreement({{5, 23, 21, 4}, {same, same}}, 3);
  expect_agreement({{1, 1, 4500, 12}, {WindowAxis{}, WindowAxis{3, 2, 1, 0, 1}}}, 5);
  expect_agreement({{2, 31, 37, 40}, {}}, 9);
  // A strided 1x1 window, with K long enough for split-K.
  expect_agreement({{4, 3, 3, 2050}, {WindowAxis{1, 2}, WindowAxis{1, 2}}}, 5);
  expect_agreement({{4, 3, 3, 5}, {WindowAxis{1, 2}, WindowAxis{1, 2}}}, 2050);
}

TEST(CpuProducts, DeepConvolutionsInBfloat16MatchTheReference) {
  const WindowAxis same{3, 1, 1, 1, 1};
  expect_agreement({{4, 2, 2, 278}, {same, same}}, 130, DType::bfloat16);
  expect_agreement({{11, 23, 21, 4}, {same, same}}, 3, DType::bfloat16);
  expect_agreement({{1, 62, 67, 40}, {}}, 9, DType::bfloat16);
  expect_agreement({{4, 3, 3, 4102}, {WindowAxis{1, 2}, WindowAxis{1, 2}}}, 5, DType::bfloat16);
  expect_agreement({{4, 3, 3, 5}, {WindowAxis{1, 2}, WindowAxis{1, 2}}}, 4102, DType::bfloat16);
}

TEST(CpuProducts, DotsOfEveryLayoutMatchTheReference) {
  expect_agreement_of_every_layout({{1, 7, 3301, 19}, {2, 13, 2200, 5}, {1, 601, 131, 70}, {3, 50, 1, 258}},
                                   DType::float32);
  expect_agreement_of_every_layout({{1, 7, 4302, 19},
                                    {2, 13, 2200, 5},
                                    {1, 601, 130, 70},
                                    {3, 50, 2, 259},
                                    {2, 1, 18, 1},
                                    {2, 9, 21, 17},
                                    {2, 7, 4301, 9}},
                                   DType::bfloat16);
}

// The reference would be slow at these sizes, so the test checks (AB)v = A(Bv), which is exact for whole numbers.
TEST(CpuProducts, DotsThatPrefetchTakeEveryKStepOnce) {
  for (const Shape& size : {Shape{520, 1024, 512}, Shape{271, 523, 259}, Shape{262, 270, 300}}) {
    const Tensor v = floats({size[2]});
    for (const int64_t lhs_depth : {0, 1}) {
      for (const int64_t rhs_depth : {0, 1}) {
        const Tensor a = floats(pick(size, lhs_depth == 0 ? Axes{1, 0} : Axes{0, 1}));
        const Tensor b = floats(pick(size, rhs_depth == 0 ? Axes{1, 2} : Axes{2, 1}));
        const Graph whole{{a, b, v}, {dot(dot(a, b, {{lhs_depth}, {rhs_depth}}), v, {{1}, {0}})}};
        const Graph cheap{{a, b, v}, {dot(a, dot(b, v, {{1 - rhs_depth}, {0}}), {{lhs_depth}, {0}})}};
        std::vector<Array> arguments = random_arguments(whole);
        for (Array& argument : arguments) {
          for (float& value : argument.mutable_values<float>()) value = std::round(2 * value);
        }
        EXPECT_EQ(run_once(*cpu::make_backend(3), {whole}, arguments),
                  run_once(*reference::make_backend(), {cheap}, arguments))
            << to_string(whole);
      }
    }
  }
}

#ifdef __x86_64__
// Few machines can run this code, but all can compile it.
TEST(CpuProducts, Bfloat16UsesItsInstructionsWhereThereAreAny) {
  constexpr char vdpbf16ps = 0x52;
  constexpr char vcvtneps2bf16 = 0x72;
  // Both opcodes follow a four-byte EVEX prefix that selects opcode map 2 and the 0xf3 prefix.
  const auto has_instruction = [](std::string_view code, char opcode) {
    for (; code.size() > 4; code.remove_prefix(1)) {
      if (code[0] == 0x62 && (code[1] & 0x0f) == 2 && (code[2] & 0x87) == 6 && code[4] == opcode) return true;
    }
    return false;
  };
  for (const int64_t columns : {4, 8, 100}) {
    const Graph graph = with_epilogue(matmul(floats({20, 30}), floats({30, columns})), DType::bfloat16);
    const std::vector<cpu::FusionGroup> groups = cpu::fuse(graph, 0);
    for (const bool has_bfloat16 : {false, true}) {
      cpu::KernelCompiler compiler({"AVX-512", 16, 32, "znver4", has_bfloat16, has_bfloat16});
      const auto code_of = [&](const cpu::FusionGroup& group) { return compiler.compile(group.kernel.value()).bytes; };
      EXPECT_EQ(has_instruction(code_of(groups.front()), vcvtneps2bf16), has_bfloat16) << columns;
      EXPECT_EQ(has_instruction(code_of(groups.back()), vdpbf16ps), has_bfloat16) << columns;
    }
  }
}
#endif

TEST(CpuProducts, AConvolutionFusesItsEpilogueAndItsSums) {
  const WindowSpec spec{{8, 6, 6, 16}, {WindowAxis{3}, WindowAxis{3}}};
  const Tensor y = apply(Op::Conv, {floats(spec.input), floats(spec.kernel(8))}, spec);
  EXPECT_EQ(cpu::fuse(with_epilogue(y), 0).size(), 1);
  // Two more kernels round the convolution's operands.
  EXPECT_EQ(cpu::fuse(with_epilogue(y, DType::bfloat16), 0).size(), 3);
}

// A weight's gradient has such an epilogue: it needs the learning rate. Delaying the product would keep its operands
// live.
TEST(CpuProducts, AProductDoesNotWaitForWhatItsEpilogueNeeds) {
  const std::vector given{floats({8, 8}), floats({8, 8}), floats({5})};
  const Tensor first = matmul(given[0], given[0]);
  const Tensor second = matmul(given[1], given[1]);
  const Tensor scaled = first * sum(given[2]);
  const std::vector<cpu::FusionGroup> groups = cpu::fuse({given, {second, scaled}}, 0);
  ASSERT_EQ(groups.size(), 3);
  EXPECT_EQ(groups[1].node, &first.node());
  EXPECT_EQ(groups[2].node, &second.node());
}

TEST(CpuProducts, TheGradientOfBatchNormalizationTakesTwoSums) {
  const std::vector given{floats({50, 7}), floats({7}), floats({7}), floats({50, 7})};
  const Tensor y = (normalize(given[0], {0}, 1e-3).value * given[1]) + given[2];
  const Graph graph = simplify({given, grad(sum(y * given[3]), {given[0], given[1], given[2]})});
  // Two of the four sums are the forward pass's mean and variance.
  EXPECT_EQ(std::ranges::count(cpu::lower(graph).nodes(), Op::ReduceSum, &Node::op), 4);
  const std::vector<Array> arguments = random_arguments(graph);
  EXPECT_EQ(first_difference(run_once(*cpu::make_backend(1), {graph}, arguments),
                             run_once(*reference::make_backend(), {graph}, arguments), 1e-5),
            "");
}

TEST(CpuProducts, ASumOfSquaresKeepsItsScaling) {
  const std::vector given{floats({20}), floats({})};
  const Tensor scaled = given[0] * given[1];
  const std::vector arguments{Array({20}, std::vector(20, 1e20F)), Array({}, std::vector{1e-20F})};
  EXPECT_NEAR(run_once(*cpu::make_backend(1), {{given, {sum(scaled * scaled)}}}, arguments)[0].at(0), 20, 1e-4);
}

}  // namespace
}  // namespace fulltilt::test
