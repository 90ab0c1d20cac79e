// How long a step must take: each piece of work is bound by arithmetic or by memory, whichever is slower.
#pragma once

#include "cost/chips.h"
#include "fulltilt/device.h"
#include "graph/graph.h"

namespace fulltilt {

/// An operation with what is fused into it, on one replica, over a whole step.
struct Work {
  std::string layer;
  Phase phase;
  Op op;
  /// The operations of a matrix product or a convolution, and 0 for other work.
  double flops = 0;
  /// K and N of a product's stationary matrix. For a layer's weights, these are its inputs and its units.
  int64_t depth = 0;
  int64_t width = 0;
  bool has_weights = false;
  /// Whether it is a convolution with a dense 3x3 window and no stride, or a gradient of one.
  bool is_3x3 = false;
  /// Memory traffic, divided into the part that grows with the batch and the part that does not.
  double batch_bytes = 0;
  double weight_bytes = 0;
};

struct Roofline {
  double flops_per_second;
  double bytes_per_second;
  /// A product's `depth` and `width` are padded to multiples of this size.
  int64_t matrix_unit = 1;

  double seconds(const Work& work) const;
  double seconds(const std::vector<Work>& step) const;
};

Roofline roofline_of(const Chip& chip, Precision precision, MatmulPrecision matmul = MatmulPrecision::highest);
/// The roofline of a CPU whose float32 peak is `flops_per_second`, for products that are `speedup` times as fast.
Roofline roofline_of_host(double flops_per_second, double speedup = 1);

}  // namespace fulltilt
