// Dense, embedding, masking, noise and Lambda layers.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "fulltilt/layers/activations.h"
#include "fulltilt/layers/weights.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// In a shape, an extent that is known only once there is data.
inline constexpr int64_t any_extent = -1;

struct Dense {
  int64_t units;
  Activation activation = Activation::linear;
  bool use_bias = true;
  Initializer kernel_initializer = Initializer::glorot_uniform;
};

struct Embedding {
  int64_t input_dim;
  int64_t output_dim;
  /// Takes the id 0 for padding, which later layers and the loss then leave out.
  bool mask_zero = false;
};

/// Takes a position whose features all equal `mask_value` for padding, and sets them to zero.
struct Masking {
  double mask_value = 0;
};

struct Dropout {
  double rate;
  /// The mask's shape, the batch axis included: 1 where it is shared, `any_extent` for the input's extent.
  std::optional<Shape> noise_shape{};
  /// Mixed with the trainer's seed.
  std::optional<int64_t> seed{};
};

/// Drops whole channels.
template <int rank>
struct SpatialDropout {
  double rate;
  std::optional<int64_t> seed{};
};
using SpatialDropout1D = SpatialDropout<1>;
using SpatialDropout2D = SpatialDropout<2>;
using SpatialDropout3D = SpatialDropout<3>;

struct GaussianNoise {
  double stddev;
  std::optional<int64_t> seed{};
};

/// Any function of the layer's inputs. A `.keras` file holds no code, so a model with a Lambda layer cannot be
/// saved.
struct Lambda {
  std::function<Tensor(const std::vector<Tensor>&)> function;
};

#pragma GCC visibility pop

}  // namespace fulltilt
