#include "graph/random.h"

#include "core/integers.h"
#include "core/random.h"
#include "graph/primitives.h"

namespace fulltilt {
namespace {

Tensor rotate_left(const Tensor& x, int bits) {
  return binary(Op::ShiftLeft, x, bits) | binary(Op::ShiftRight, x, 32 - bits);
}

}  // namespace

WordPair threefry(const WordPair& key, const WordPair& counter) {
  constexpr std::array rotations{13, 15, 26, 6, 17, 29, 16, 24};
  constexpr uint32_t parity = 0x1BD11BDA;
  const std::array schedule{key[0], key[1], key[0] ^ key[1] ^ parity};
  Tensor a = counter[0] + schedule[0];
  Tensor b = counter[1] + schedule[1];
  for (size_t round = 0; round < 20; ++round) {
    a = a + b;
    b = rotate_left(b, rotations.at(round % 8)) ^ a;
    if (round % 4 != 3) continue;
    const size_t injection = (round / 4) + 1;
    a = a + schedule.at(injection % 3);
    b = b + (schedule.at((injection + 1) % 3) + injection);
  }
  return {a, b};
}

WordPair derive_key(const WordPair& seed, const Tensor& step, std::string_view path) {
  return threefry(seed, {cast(step, DType::uint32), scalar(stable_hash(path), DType::uint32)});
}

Tensor uniform_at(const WordPair& key, const WordPair& counter) {
  return cast(cast(binary(Op::ShiftRight, threefry(key, counter)[0], 8), DType::int32), DType::float32) * 0x1p-24;
}

Tensor places_within(const Shape& shape) {
  const Shape strides = row_major_strides(shape);
  Tensor within = full(shape, 0, DType::int32);
  for (int64_t axis = 1; axis < std::ssize(shape); ++axis) within = within + (positions(shape, axis) * strides[axis]);
  return cast(within, DType::uint32);
}

Tensor random_uniform(const WordPair& key, const Shape& shape) {
  if (shape.empty()) return reshape(random_uniform(key, {1}), {});
  const Tensor within = places_within(shape);
  return uniform_at(key, {cast(positions(shape, 0), DType::uint32), within});
}

}  // namespace fulltilt
