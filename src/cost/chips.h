// The accelerators whose memory and speed are known.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "backend/gpu_spec.h"

namespace fulltilt {

/// The peak rates of dense products. A type for which a chip has no units has the rate of what it is computed in.
struct Teraflops {
  /// float32 products at full precision.
  double float32;
  /// Float32 as Keras multiplies it by default: in TF32 on a GPU, and in one bfloat16 pass on a TPU.
  double tf32;
  double float16;
  double bfloat16;
};

/// The specifications of an accelerator. They are per device, and some chips have two devices.
struct Chip {
  std::string_view name;
  /// Substrings by which the chip is recognised in the device kind that a PJRT plugin reports.
  std::array<std::string_view, 2> kinds;
  double gibibytes;
  Teraflops teraflops;
  double gigabytes_per_second;
  /// The side of a TPU's matrix unit. 0 for a GPU.
  int64_t matrix_unit = 128;
  /// Cores per device, as counted by the number in a board's name: "tpu-v4-8" has eight cores and so four devices.
  int64_t cores = 1;
  std::optional<GpuSpec> gpu{};

  bool is_tpu() const { return matrix_unit > 0; }
  uint64_t memory_bytes() const { return static_cast<uint64_t>(gibibytes * (1 << 30)); }
};

/// The chip with this PJRT device kind, or null if it is not known.
const Chip* chip_of_kind(std::string_view kind);

struct Board {
  const Chip& chip;
  /// On all the hosts together.
  int64_t devices;
  int64_t hosts = 1;
};
/// Parses a name such as "tpu-v5e-8", "tpu-v2", "h100", or "h100-2x4" for two hosts of four. For an unknown name,
/// throws a message that lists the choices.
Board board_named(const std::string& name);

}  // namespace fulltilt
