// A dot seen as a stack of strided matrix products, and the choice of who computes it.
#pragma once

#include "graph/graph.h"

namespace fulltilt::cpu {

/// result[b, i, j] = sum over k of lhs[b, i, k] * rhs[b, k, j]. The result is row-major. Both operands are dense,
/// with b outermost, and either may have its two other axes the other way round.
struct Matrices {
  int64_t batch = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  int64_t depth = 1;
  bool lhs_transposed = false;
  bool rhs_transposed = false;

  int64_t multiply_adds() const { return batch * rows * columns * depth; }
};

/// Transposes and reshapes the operands of each dot until `as_matrices` can describe it.
Graph dots_to_matrices(const Graph& graph);

Matrices as_matrices(const Node& dot);

/// Whether a generated kernel should compute this product, and not oneDNN. It depends on the sizes alone.
bool is_generated(const Matrices& product);

/// The generated kernels multiply float32, so their operands in bfloat16 are widened first.
Graph widen_generated_products(const Graph& graph);

}  // namespace fulltilt::cpu
