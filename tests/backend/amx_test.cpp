// The kernels for AMX, with emulated tile registers. On a processor that has AMX, the other tests of products in
// bfloat16 use the real ones.
#include "backend/cpu/codegen/jit.h"
#include "backend/cpu/codegen/tiling.h"
#include "backend/cpu/cpu_backend.h"
#include "backend/cpu/lowering/fusion.h"
#include "backend/cpu/runtime/bfloat16_trials.h"
#include "backend/product_checks.h"
#include "check/agreement.h"
#include "check/random_products.h"
#include "graph/primitives.h"
#include "testing.h"

namespace fulltilt::test {
namespace {

cpu::Target with_emulated_amx() {
  cpu::Target target = cpu::host_target();
  target.amx = cpu::Amx::emulated;
  return target;
}

cpu::Kernel kernel_in_bfloat16(const Tensor& product) {
  return cpu::fuse({product.node().operands, {in_bfloat16(product)}}, 0).back().kernel.value();
}

TEST(Amx, IsForProductsThatFillHalfARegister) {
  const auto uses_amx = [](int64_t m, int64_t k, int64_t n) {
    const cpu::Kernel kernel = kernel_in_bfloat16(matmul(floats({m, k}), floats({k, n})));
    return cpu::tile_gemm(kernel, kernel.gemm.value(), with_emulated_amx()).uses_amx;
  };
  EXPECT_TRUE(uses_amx(8, 16, 16));
  EXPECT_FALSE(uses_amx(7, 16, 16));
  EXPECT_FALSE(uses_amx(8, 14, 16));
  EXPECT_FALSE(uses_amx(8, 16, 15));
}

TEST(Amx, DotsOfEveryLayoutMatchTheReference) {
  expect_agreement_of_every_layout({{1, 9, 4302, 19}, {2, 33, 602, 16}, {1, 70, 64, 265}, {2, 17, 35, 49}},
                                   DType::bfloat16, with_emulated_amx());
}

TEST(Amx, RandomConvolutionsMatchTheReference) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Random random(seed, "amx");
    WindowSpec spec = random_windows(random, {1, 2, 3}, {1, 1, 2});
    spec.input[0] = one_of(random, {8, 17, 35});
    spec.input[3] = one_of(random, {16, 38, 70});
    expect_agreement(spec, one_of(random, {16, 34, 72}), DType::bfloat16, with_emulated_amx());
  }
}

TEST(Amx, LargeProductsAreExact) {
  const std::unique_ptr<Backend> backend = cpu::make_backend(with_emulated_amx(), 2);
  // The odd seeds are in bfloat16.
  for (uint64_t seed = 1; seed < 32; seed += 2) EXPECT_EQ(check_random_product(*backend, seed, 0), "");
}

TEST(Amx, PassesItsTrial) { EXPECT_EQ(cpu::obstacle_to_amx(with_emulated_amx()), ""); }

#ifdef __x86_64__
TEST(Amx, ItsInstructionsCompileOnAnyProcessor) {
  // A three-byte VEX prefix for opcode map 2, and the opcode. The third byte's low bits select the 0xf3 prefix.
  const auto has_tdpbf16ps = [](std::string_view code) {
    for (; code.size() > 3; code.remove_prefix(1)) {
      if (code[0] == '\xc4' && (code[1] & 0x1f) == 2 && (code[2] & 0x87) == 2 && code[3] == 0x5c) return true;
    }
    return false;
  };
  const cpu::Kernel kernel = kernel_in_bfloat16(matmul(floats({40, 70}), floats({70, 50})));
  for (const cpu::Amx amx : {cpu::Amx::none, cpu::Amx::native}) {
    cpu::KernelCompiler compiler({"AVX-512", 16, 32, "sapphirerapids", true, false, amx});
    EXPECT_EQ(has_tdpbf16ps(compiler.compile(kernel).bytes), amx == cpu::Amx::native);
  }
}
#endif

}  // namespace
}  // namespace fulltilt::test
