// Winograd's convolution, in sizes that reach each way of grouping its tiles. The reference would be slow at these
// sizes, so the oracle is the direct kernel, whose sums of small whole numbers are exact.
#include "backend/cpu/codegen/winograd_tiling.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/product_checks.h"
#include "check/agreement.h"
#include "graph/primitives.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

/// The convolution and its two gradients. The padding is that before and after, for the height and then the width.
std::vector<Tensor> convolutions_3x3(const Shape& input, int64_t filters, const Shape& padding = {1, 1, 1, 1}) {
  const WindowSpec spec{input,
                        {WindowAxis{3, 1, 1, padding[0], padding[1]}, WindowAxis{3, 1, 1, padding[2], padding[3]}}};
  const Tensor images = floats(input);
  const Tensor kernel = floats(spec.kernel(filters));
  const Tensor output = floats(spec.output(filters));
  return {apply(Op::Conv, {images, kernel}, spec), apply(Op::ConvInputGrad, {kernel, output}, spec),
          apply(Op::ConvKernelGrad, {images, output}, spec)};
}

/// bfloat16 takes Winograd's method only where it has no fast instructions.
cpu::Target without_fast_bfloat16(bool uses_winograd = true) {
  cpu::Target target = cpu::host_target();
  target.has_fast_bfloat16 = false;
  target.amx = cpu::Amx::none;
  target.uses_winograd = uses_winograd;
  return target;
}

std::optional<cpu::WinogradTiling> winograd_tiling(const Tensor& product, int threads = 1) {
  return cpu::tile_winograd(cpu::as_gemm(product.node()), cpu::host_target(), threads);
}

std::vector<Array> whole_arguments(const Graph& graph) {
  std::vector<Array> arguments = random_arguments(graph);
  for (Array& argument : arguments) {
    for (float& value : argument.mutable_values<float>()) value = std::round(3 * value);
  }
  return arguments;
}

void expect_direct_results(const Graph& graph, double tolerance) {
  const std::vector<Array> arguments = whole_arguments(graph);
  const std::vector<Array> got = run_once(*cpu::make_backend(without_fast_bfloat16(), 2), {graph}, arguments);
  EXPECT_EQ(first_difference(got, run_once(*cpu::make_backend(without_fast_bfloat16(false), 2), {graph}, arguments),
                             tolerance),
            "");
  EXPECT_EQ(run_once(*cpu::make_backend(without_fast_bfloat16(), 19), {graph}, arguments), got);
}

void expect_direct_results(const std::vector<Tensor>& products) {
  for (const Tensor& product : products) {
    SCOPED_TRACE(name(product.node().op));
    ASSERT_TRUE(winograd_tiling(product));
    expect_direct_results(with_epilogue(product), 1e-5);
  }
}

TEST(CpuWinograd, GroupsOfTilesGiveTheDirectResultOnAnyNumberOfThreads) {
  const std::vector<Tensor> products = convolutions_3x3({23, 15, 14, 35}, 53);
  EXPECT_TRUE(winograd_tiling(products[0], 2).value().has_private_groups);
  EXPECT_FALSE(winograd_tiling(products[0], 19).value().has_private_groups);
  EXPECT_GT(winograd_tiling(products[2]).value().groups, 1);
  expect_direct_results(products);
}

TEST(CpuWinograd, GroupsOfChannelsGiveTheDirectResultOnAnyNumberOfThreads) {
  const std::vector<Tensor> products = convolutions_3x3({9, 8, 4, 96}, 288);
  for (const Tensor& product : products) EXPECT_EQ(winograd_tiling(product).value().whole, 0);
  expect_direct_results(products);
}

TEST(CpuWinograd, AnyPaddingGivesTheDirectResult) {
  for (uint64_t seed = 0; seed < 3; ++seed) {
    Random random(seed, "winograd");
    const Shape input{5, 17 + random.below(4), 17 + random.below(4), one_of(random, {48, 67, 261})};
    expect_direct_results(convolutions_3x3(input, one_of(random, {57, 64}),
                                           {random.below(3), random.below(3), random.below(3), random.below(3)}));
  }
}

TEST(CpuWinograd, APanelOfChannelsTakesARaggedTail) { expect_direct_results(convolutions_3x3({4, 16, 16, 515}, 37)); }

TEST(CpuWinograd, TakesOperandsInBfloat16) {
  for (const Tensor& product : convolutions_3x3({7, 12, 12, 50}, 66)) {
    // The result is rounded too, so it may differ in its last bit.
    expect_direct_results({product.node().operands, {in_bfloat16(product)}}, 0x1p-7);
  }
}

// Adam would turn any noise in the gradient of a dead channel into whole steps.
TEST(CpuWinograd, KeepsChannelsAndImagesApart) {
  const Tensor gradient = convolutions_3x3({8, 12, 12, 48}, 48)[2];
  const Graph graph{gradient.node().operands, {gradient}};
  std::vector<Array> arguments = random_arguments(graph);
  for (int64_t i = 5; i < arguments[1].size(); i += 48) arguments[1].mutable_values<float>()[i] = 0;
  const Array filters = run_once(*cpu::make_backend(2), {graph}, arguments)[0];
  for (int64_t i = 5; i < filters.size(); i += 48) ASSERT_EQ(filters.at(i), 0);

  const Tensor forward = convolutions_3x3({8, 12, 12, 48}, 48)[0];
  const Graph of_images{forward.node().operands, {forward}};
  arguments = random_arguments(of_images);
  constexpr int64_t image_size = int64_t{12} * 12 * 48;
  std::ranges::fill(arguments[0].mutable_values<float>().first(image_size), NAN);
  const Array images = run_once(*cpu::make_backend(2), {of_images}, arguments)[0];
  EXPECT_TRUE(
      std::ranges::all_of(images.values<float>().subspan(image_size), [](float x) { return std::isfinite(x); }));
}

TEST(CpuWinograd, IsNotForConvolutionsThatItWouldSlow) {
  EXPECT_FALSE(winograd_tiling(convolutions_3x3({32, 2, 2, 512}, 512)[0]));
  EXPECT_FALSE(winograd_tiling(convolutions_3x3({64, 64, 64, 3}, 64)[0]));
  EXPECT_FALSE(winograd_tiling(convolutions_3x3({4, 8, 8, 32}, 32)[0]));
}

}  // namespace
}  // namespace fulltilt::test
