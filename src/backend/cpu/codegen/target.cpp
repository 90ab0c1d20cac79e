#include "backend/cpu/codegen/target.h"

#include <cstdlib>
#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "core/bfloat16.h"
#include "core/check.h"

namespace fulltilt::cpu {
namespace {

#ifdef __x86_64__
bool processor_has_amx() {
  constexpr unsigned amx_bf16_and_tile = (1U << 22) | (1U << 24);
  unsigned unused = 0;
  unsigned features = 0;
  return __get_cpuid_count(7, 0, &unused, &unused, &unused, &features) != 0 &&
         (features & amx_bf16_and_tile) == amx_bf16_and_tile;
}

Target vector_target(std::string_view cap) {
  const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool bfloat16 = __builtin_cpu_supports("avx512bf16");
  const bool is_capped = cap == "avx2" || cap == "sse2";
  if (avx512 && !is_capped) return {"AVX-512", 16, 32, "", bfloat16, processor_has_fast_bfloat16()};
  if (avx2 && cap != "sse2") return {"AVX2", 8, 16, is_capped ? "x86-64-v3" : ""};
  return {"SSE2", 4, 16, is_capped ? "x86-64" : ""};
}
#endif

}  // namespace

Target host_target() {
#ifdef __x86_64__
  const char* variable = std::getenv("FULLTILT_CPU_ISA");
  const std::string_view cap = variable == nullptr ? "" : variable;
  if (!cap.empty() && cap != "avx512" && cap != "avx2" && cap != "sse2" && cap != "emulated-amx")
    fail("FULLTILT_CPU_ISA is '{}'; it may be avx512, avx2, sse2 or emulated-amx", cap);
  Target target = vector_target(cap);
  if (cap.empty() && target.has_bfloat16 && processor_has_amx()) target.amx = Amx::native;
  // Among AMD's processors, this extension marks Zen 5 and later.
  target.has_fast_sqrt = __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
  if (cap == "emulated-amx") target.amx = Amx::emulated;
  return target;
#else
  return {"128-bit vectors", 4, 32};
#endif
}

}  // namespace fulltilt::cpu
