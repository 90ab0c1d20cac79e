// The processor that kernels are generated for.
#pragma once

#include <cstdint>
#include <string>

namespace fulltilt::cpu {

/// Whether products in bfloat16 use the tile registers of Intel's Advanced Matrix Extensions. Emulated tiles are
/// arrays, with loops for instructions, so that any processor can test the kernels.
enum class Amx : uint8_t { none, emulated, native };

struct Target {
  /// "AVX-512", "AVX2", and so on.
  std::string instruction_set;
  /// float32 values in a vector register.
  int64_t lanes;
  int64_t registers;
  /// LLVM's name for the processor that FULLTILT_CPU_ISA caps the instruction set to. Empty if there is no cap.
  std::string capped_to{};
  /// Whether there is AVX512-BF16, and whether it multiplies faster than float32 does.
  bool has_bfloat16 = false;
  bool has_fast_bfloat16 = false;
  Amx amx = Amx::none;
  /// Without Winograd's method, convolutions of small whole numbers are exact.
  bool uses_winograd = true;
  /// Whether the divider takes the roots of a whole vector sooner than Newton's method does.
  bool has_fast_sqrt = false;
};

Target host_target();

}  // namespace fulltilt::cpu
