#include "backend/pjrt/target.h"

#include "backend/pjrt/xla_flags.h"
#include "core/bfloat16.h"

namespace fulltilt::pjrt {
namespace {

// Compute capabilities.
constexpr int64_t pascal_p100 = 60;
constexpr int64_t volta = 70;
constexpr int64_t ampere = 80;

}  // namespace

Platform platform_named(std::string_view name) {
  if (name == "cpu") return Platform::cpu;
  if (name == "cuda") return Platform::cuda;
  return name == "tpu" ? Platform::tpu : Platform::other;
}

Target Target::of(Platform platform, int64_t compute_capability, MatmulPrecision matmul_precision) {
  const bool is_cuda = platform == Platform::cuda;
  const bool chooses_graphs = is_cuda && !user_chooses_command_buffers();
  return {platform,
          compute_capability,
          matmul_precision,
          {.graph_loops = chooses_graphs,
           .fused_attention = is_cuda && compute_capability >= ampere,
           .concurrent_kernels = chooses_graphs}};
}

bool Target::has_bfloat16() const {
  if (platform == Platform::cpu) return processor_has_fast_bfloat16();
  return platform != Platform::cuda || compute_capability >= ampere;
}

bool Target::has_float16() const {
  // The P100 has no tensor cores, but doubles its rate in float16. The other cards of its age are far slower in it.
  return platform == Platform::cuda && (compute_capability >= volta || compute_capability == pascal_p100);
}

bool Target::has_triton_products() const { return platform == Platform::cuda && compute_capability >= ampere; }

MatmulPrecision Target::effective_matmul_precision() const {
  const bool has_choice = platform != Platform::cpu && (platform != Platform::cuda || compute_capability >= ampere);
  return has_choice ? matmul_precision : MatmulPrecision::highest;
}

}  // namespace fulltilt::pjrt
