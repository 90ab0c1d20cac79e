// Blending rows suits vectors, and blending neighbours in a row does not. So each band of 16 output rows is blended
// from the source's rows, transposed, blended in the same way, and transposed back.
#include "formats/images/resize.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/integers.h"

namespace fulltilt {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr int64_t lanes = 16;
constexpr int weight_bits = 14;
using Bytes [[gnu::vector_size(lanes)]] = uint8_t;
using Words [[gnu::vector_size(lanes)]] = uint32_t;

Bytes load(const uint8_t* from) {
  Bytes bytes;
  std::memcpy(&bytes, from, lanes);
  return bytes;
}

Bytes zip_low(Bytes a, Bytes b) {
  return __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}

Bytes zip_high(Bytes a, Bytes b) {
  return __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}

#ifdef __SSE2__
/// Each word holds two numbers of 15 bits, and gets the sum of their products.
Words dot_pairs(Bytes values, Words weights) {
  return std::bit_cast<Words>(_mm_madd_epi16(std::bit_cast<__m128i>(values), std::bit_cast<__m128i>(weights)));
}

/// Of words below 256.
Bytes narrow(Words a, Words b, Words c, Words d) {
  return std::bit_cast<Bytes>(_mm_packus_epi16(_mm_packs_epi32(std::bit_cast<__m128i>(a), std::bit_cast<__m128i>(b)),
                                               _mm_packs_epi32(std::bit_cast<__m128i>(c), std::bit_cast<__m128i>(d))));
}
#else
Words dot_pairs(Bytes values, Words weights) {
  const auto pairs = std::bit_cast<Words>(values);
  return ((pairs & 0xffff) * (weights & 0xffff)) + ((pairs >> 16) * (weights >> 16));
}

Bytes narrow(Words a, Words b, Words c, Words d) {
  const auto even_bytes = [](auto first, auto second) {
    return __builtin_shufflevector(std::bit_cast<Bytes>(first), std::bit_cast<Bytes>(second), 0, 2, 4, 6, 8, 10, 12, 14,
                                   16, 18, 20, 22, 24, 26, 28, 30);
  };
  return even_bytes(even_bytes(a, b), even_bytes(c, d));
}
#endif

/// Two source rows, as offsets in bytes, and their weights in the halves of every word.
struct TapPair {
  Words weights;
  int64_t first;
  int64_t second;
};

/// The source rows that make each output row.
class Filter {
 public:
  Filter(int64_t from_size, double extent, int64_t to_size, int64_t stride) {
    const double scale = extent / static_cast<double>(to_size);
    starts_.reserve(to_size + 1);
    pairs_.reserve(to_size + std::max(from_size, to_size));
    for (int64_t i = 0; i < to_size; ++i) {
      starts_.push_back(pairs_.size());
      // In 65,536ths of a pixel, from the middle of the first.
      const int64_t centre = std::llround(static_cast<double>((2 * i) + 1) * scale * 0x1p15) - (pixel / 2);
      add(centre, std::max<int64_t>(pixel, std::llround(scale * 0x1p16)), from_size, stride);
    }
    starts_.push_back(pairs_.size());
  }

  std::span<const TapPair> operator[](int64_t i) const {
    return {pairs_.data() + starts_[i], starts_[i + 1] - starts_[i]};
  }

 private:
  static constexpr int64_t pixel = 1 << 16;

  void add(int64_t centre, int64_t radius, int64_t size, int64_t stride) {
    const int64_t begin = std::max<int64_t>(0, (centre - radius + pixel) / pixel);
    const int64_t end = std::min(size, ceil_div(centre + radius, pixel));
    const auto height = [&](int64_t row) { return static_cast<double>(radius - std::abs((row * pixel) - centre)); };
    double total = 0;
    for (int64_t row = begin; row < end; ++row) total += height(row);
    // Rounding the running sum makes the weights add up to exactly 1.
    double sum = 0;
    uint32_t given = 0;
    const auto next_weight = [&](int64_t row) {
      sum += height(row);
      const uint32_t before = given;
      given = (static_cast<uint32_t>(sum / total * (2 << weight_bits)) + 1) / 2;
      return given - before;
    };
    for (int64_t row = begin; row < end; row += 2) {
      const int64_t next = std::min(row + 1, end - 1);
      uint32_t weights = next_weight(row);
      if (next > row) weights |= next_weight(next) << 16;
      pairs_.push_back({Words{} + weights, row * stride, next * stride});
    }
  }

  std::vector<TapPair> pairs_;
  std::vector<size_t> starts_;
};

[[gnu::always_inline]] inline Bytes blend(const uint8_t* column, std::span<const TapPair> taps) {
  Words a = Words{} + (1U << (weight_bits - 1));
  Words b = a;
  Words c = a;
  Words d = a;
  for (const TapPair& pair : taps) {
    const Bytes first = load(column + pair.first);
    const Bytes second = load(column + pair.second);
    const Bytes low = zip_low(first, second);
    const Bytes high = zip_high(first, second);
    a += dot_pairs(zip_low(low, Bytes{}), pair.weights);
    b += dot_pairs(zip_high(low, Bytes{}), pair.weights);
    c += dot_pairs(zip_low(high, Bytes{}), pair.weights);
    d += dot_pairs(zip_high(high, Bytes{}), pair.weights);
  }
  return narrow(a >> weight_bits, b >> weight_bits, c >> weight_bits, d >> weight_bits);
}

using Block = std::array<Bytes, lanes>;

[[gnu::always_inline]] inline Block interleave_halves(const Block& block) {
  Block result;
#pragma GCC unroll 8
  for (size_t i = 0; i < lanes / 2; ++i) {
    result[2 * i] = zip_low(block[i], block[i + (lanes / 2)]);
    result[(2 * i) + 1] = zip_high(block[i], block[i + (lanes / 2)]);
  }
  return result;
}

void transpose(const uint8_t* from, int64_t from_stride, uint8_t* to, int64_t to_stride) {
  Block block;
#pragma GCC unroll 16
  for (int64_t i = 0; i < lanes; ++i) block[i] = load(from + (i * from_stride));
  block = interleave_halves(interleave_halves(interleave_halves(interleave_halves(block))));
#pragma GCC unroll 16
  for (int64_t i = 0; i < lanes; ++i) std::memcpy(to + (i * to_stride), &block[i], lanes);
}

/// A row that is not a whole number of vectors ends with one that overlaps the one before.
void blend_row(const uint8_t* from, int64_t bytes, std::span<const TapPair> taps, uint8_t* to) {
  for (int64_t next = 0; next < bytes; next += lanes) {
    const int64_t x = std::min(next, bytes - lanes);
    const Bytes blended = blend(from + x, taps);
    std::memcpy(to + x, &blended, lanes);
  }
}

void blend_columns(const uint8_t* from, const Filter& filter, const ImageShape& to_shape, uint8_t* to) {
  for (int64_t x = 0; x < to_shape.width; ++x) {
    const std::span<const TapPair> taps = filter[x];
    for (int64_t channel = 0; channel < to_shape.channels; ++channel, to += lanes) {
      const Bytes blended = blend(from + (channel * lanes), taps);
      std::memcpy(to, &blended, lanes);
    }
  }
}

}  // namespace

void stretch(std::span<const uint8_t> from, const ImageShape& from_shape, Extent extent, std::span<uint8_t> to,
             const ImageShape& to_shape) {
  const int64_t channels = from_shape.channels;
  const int64_t from_row = from_shape.width * channels;
  const int64_t to_row = to_shape.width * channels;
  // A vector that is loaded from a short row runs on into the next, and from the last into this padding.
  std::vector<uint8_t> padded;
  if (from_row < lanes) {
    padded.resize(from.size() + lanes);
    std::ranges::copy(from, padded.begin());
    from = padded;
  }
  const Filter down(from_shape.height, extent.height, to_shape.height, from_row);
  const Filter across(from_shape.width, extent.width, to_shape.width, channels * lanes);
  const int64_t from_stride = round_up(from_row, lanes);
  const int64_t to_stride = round_up(to_row, lanes);
  std::vector<uint8_t> rows(lanes * std::max(from_stride, to_stride));
  std::vector<uint8_t> columns(lanes * from_stride);
  std::vector<uint8_t> blended(lanes * to_stride);
  for (int64_t top = 0; top < to_shape.height; top += lanes) {
    const int64_t count = std::min(lanes, to_shape.height - top);
    for (int64_t y = 0; y < count; ++y) {
      blend_row(from.data(), std::max(from_row, lanes), down[top + y], &rows[y * from_stride]);
    }
    for (int64_t x = 0; x < from_stride; x += lanes) transpose(&rows[x], from_stride, &columns[x * lanes], lanes);
    blend_columns(columns.data(), across, to_shape, blended.data());
    for (int64_t x = 0; x < to_stride; x += lanes) transpose(&blended[x * lanes], lanes, &rows[x], to_stride);
    for (int64_t y = 0; y < count; ++y) std::memcpy(&to[(top + y) * to_row], &rows[y * to_stride], to_row);
  }
}

}  // namespace fulltilt
