// Rounding to either of the 16-bit floating-point types.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/bfloat16.h"
#include "fulltilt/array.h"

namespace fulltilt {

/// Rounds to nearest, ties to even. A result beyond 65,504 becomes an infinity.
inline double rounded_to_float16(double value) {
  constexpr int fraction_bits = 10;
  constexpr int least_exponent = -14;
  constexpr double largest = 65504;
  const double single = static_cast<float>(value);
  if (!std::isfinite(single) || single == 0) return single;
  const double spacing = std::ldexp(1, std::max(std::ilogb(single), least_exponent) - fraction_bits);
  const double rounded = std::nearbyint(single / spacing) * spacing;
  return std::abs(rounded) > largest ? std::copysign(INFINITY, single) : rounded;
}

inline double from_float16(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  const double finite = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  const double size = exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -size : size;
}

inline double rounded_to(DType half, double value) {
  return half == DType::bfloat16 ? rounded_to_bfloat16(value) : rounded_to_float16(value);
}

}  // namespace fulltilt
