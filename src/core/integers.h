// Integer arithmetic on sizes and axes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "fulltilt/array.h"

namespace fulltilt {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

template <class Range, class T>
bool contains(const Range& range, const T& value) {
  return std::find(range.begin(), range.end(), value) != range.end();
}

/// `count` consecutive axes, from `first`.
inline Axes axis_range(int64_t count, int64_t first = 0) {
  Axes axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// The axes below `rank` that are not in `axes`, ascending.
inline Axes other_axes(int64_t rank, const Axes& axes) {
  Axes others = axis_range(rank);
  std::erase_if(others, [&](int64_t axis) { return contains(axes, axis); });
  return others;
}

template <class T, class Position = int64_t>
std::vector<T> pick(const std::vector<T>& values, const std::vector<Position>& positions) {
  std::vector<T> picked;
  picked.reserve(positions.size());
  for (const Position position : positions) picked.push_back(values[position]);
  return picked;
}

template <class T>
std::vector<T> join(std::vector<T> a, const std::vector<T>& b) {
  for (const T& value : b) a.push_back(value);
  return a;
}

inline Axes inverse_permutation(const Axes& permutation) {
  Axes inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

inline Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (int64_t i = std::ssize(shape) - 2; i >= 0; --i) strides[i] = strides[i + 1] * shape[i + 1];
  return strides;
}

/// Steps a row-major index through `shape`; false once it has wrapped round.
inline bool next_index(Shape& index, const Shape& shape) {
  for (int64_t i = std::ssize(shape) - 1; i >= 0; --i) {
    if (++index[i] < shape[i]) return true;
    index[i] = 0;
  }
  return false;
}

}  // namespace fulltilt
