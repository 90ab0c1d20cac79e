// The accelerators whose memory and speed are known.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace fulltilt {

/// The figures are for one device, of which some chips have two.
struct Chip {
  std::string_view name;
  /// What a plugin's name for it may hold.
  std::array<std::string_view, 2> kinds;
  double gibibytes;
  double bfloat16_teraflops;
  double gigabytes_per_second;
  /// The side of a TPU's matrix unit. 0 for a GPU.
  int64_t matrix_unit = 128;
  /// The number in the name of some boards counts cores, of which a device has two.
  int64_t cores = 1;

  bool is_tpu() const { return matrix_unit > 0; }
  uint64_t memory_bytes() const { return static_cast<uint64_t>(gibibytes * (1 << 30)); }
};

/// Null if it is not known.
const Chip* chip_of_kind(std::string_view kind);

struct Board {
  const Chip& chip;
  int64_t devices;
};
/// "tpu-v5e-8", "tpu-v2" or "h100". Throws, with the choices.
Board board_named(const std::string& name);

}  // namespace fulltilt
