// What StableHLO is written for: one of XLA's compilers, and the fast paths that may be taken there.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "fulltilt/device.h"

namespace fulltilt::pjrt {

using Setting = std::variant<bool, int64_t, float, std::string, std::vector<int64_t>>;
using Settings = std::map<std::string, Setting>;

/// `other` is any plugin that is not XLA's for CPUs, for CUDA or for TPUs. It gets the forms that any compiler takes.
enum class Platform : uint8_t { cpu, cuda, tpu, other };

Platform platform_named(std::string_view name);

/// Each fast path is tried on the device before a program relies on it; see `Trials`.
struct FastPaths {
  /// A loop, and any case in it, as nodes of one CUDA graph.
  bool graph_loops = false;
  /// cuDNN's attention, which stores no scores.
  bool fused_attention = false;
  /// Kernels that do not depend on each other run side by side, in a CUDA graph that holds the convolutions too.
  bool concurrent_kernels = false;
};

struct Target {
  Platform platform = Platform::cpu;
  /// For a CUDA device, major * 10 + minor: 75 for a T4, and 90 for an H100.
  int64_t compute_capability = 0;
  MatmulPrecision matmul_precision = MatmulPrecision::standard;
  FastPaths fast_paths{};
  /// What each device has for a run, or 0 if that is not known.
  uint64_t memory_bytes = 0;

  /// A target with all the fast paths that such a device should have.
  static Target of(Platform platform, int64_t compute_capability, MatmulPrecision matmul_precision);

  bool is_accelerator() const { return platform == Platform::cuda || platform == Platform::tpu; }
  bool has_bfloat16() const;
  bool has_float16() const;
  /// Whether XLA generates its own kernels for products. On older GPUs it leaves them to cuBLAS.
  bool has_triton_products() const;
  /// The precision that was asked for, or `highest` on a device that has no lower one.
  MatmulPrecision effective_matmul_precision() const;
};

}  // namespace fulltilt::pjrt
