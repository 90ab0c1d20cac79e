// Attention layers.
#pragma once

#include <optional>

#include "fulltilt/array.h"

namespace fulltilt {

#pragma GCC visibility push(default)

enum class ScoreMode : uint8_t { dot, concat };

/// Luong's attention, with no projections. Its inputs are the query, the value and perhaps the key.
struct Attention {
  bool use_scale = false;
  ScoreMode score_mode = ScoreMode::dot;
  double dropout = 0;
  std::optional<int64_t> seed{};
};

/// Bahdanau's attention. Its inputs are those of `Attention`.
struct AdditiveAttention {
  bool use_scale = true;
  double dropout = 0;
  std::optional<int64_t> seed{};
};

/// Its inputs are the query, the value and perhaps the key. It attends over every axis but the first and the last.
struct MultiHeadAttention {
  int64_t num_heads;
  int64_t key_dim;
  /// The size of each head's values. By default, `key_dim`.
  std::optional<int64_t> value_dim{};
  double dropout = 0;
  bool use_bias = true;
  /// The shape of each output position. By default, the query's last extent.
  std::optional<Shape> output_shape{};
  /// If given, it must list every axis but the first and the last.
  std::optional<Axes> attention_axes{};
  std::optional<int64_t> seed{};
};

#pragma GCC visibility pop

}  // namespace fulltilt
