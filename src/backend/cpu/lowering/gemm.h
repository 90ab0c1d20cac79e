// Dots and convolutions described as batched GEMMs, and the choice between a generated kernel and oneDNN.
#pragma once

#include <optional>

#include "graph/graph.h"

namespace fulltilt::cpu {

/// A convolution, or one of its gradients, as an implicit GEMM: A is read in place from the images, with no im2col. A
/// tap is one cell of the convolution's window.
///
///     op              M               K               N
///     Conv            output pixels   taps, channels  filters
///     ConvInputGrad   input pixels    taps, filters   channels
///     ConvKernelGrad  taps, channels  output pixels   filters
struct ImplicitConv {
  Op op;
  WindowSpec spec;

  int64_t taps() const { return spec.axes[0].size * spec.axes[1].size; }
};

/// C[b] = A[b] * B[b] for each b in the batch, where A is M x K, B is K x N and C is M x N. C is row-major. A and B are
/// dense, with b outermost, and either may be transposed.
struct Gemm {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  bool a_transposed = false;
  bool b_transposed = false;
  std::optional<ImplicitConv> conv{};
  /// Split-K: K is cut into this many parts, whose partial products are stacked along a new first axis of C.
  int64_t k_splits = 1;
  /// How many threads share the GEMM.
  int64_t threads = 1;
  /// A and B are bfloat16, and K counts pairs of elements, as do the channels or the images of `conv`. The two elements
  /// of a pair are neighbours along K, unless A is transposed. Then they are half of K apart, which in a convolution is
  /// the same pixel of two images, so both meet the same padding.
  bool paired = false;
  /// For pairs with A transposed: whether the last image, or in a dot the last element along K, has no partner.
  bool has_odd_tail = false;
  /// How many unused rows follow each matrix of A, B and C in memory.
  int64_t gap_rows = 0;
  /// Whether all of B may stay packed from one run to the next. The kernel then has two more arguments, after its
  /// stores: the memory for that, or null; and a pointer that is not null once an earlier run has filled that memory.
  bool may_keep_b = false;

  int64_t multiply_adds() const { return batch * m * n * k; }
  /// How many spatial positions M runs over: an image's pixels, or for a kernel's gradient the taps. A dot has one. All
  /// the rows of one position meet the same padding.
  int64_t positions() const;
  int64_t rows_per_position() const { return m / positions(); }
  /// How many taps K runs over. B holds a separate matrix for each, as in oneDNN's batch-reduce GEMM.
  int64_t k_taps() const { return conv && !a_transposed ? conv->taps() : 1; }
  /// A's stride between consecutive rows of one position.
  int64_t a_row_stride() const;
  /// A's stride along K.
  int64_t a_k_stride() const;
  /// B's leading dimension: its stride along K or, if it is transposed, along N.
  int64_t b_stride() const;
  /// The distance between the two elements of a pair, or zero if they are adjacent or there are no pairs. An operand
  /// with a distance has strides in single bfloat16 elements, not in units of 32 bits.
  int64_t a_pair_distance() const;
  int64_t b_pair_distance() const;
  /// With `has_odd_tail`, the number of elements in one matrix of an operand that has this pair distance.
  int64_t size_with_odd_tail(int64_t pair_distance) const;
};

/// Transposes and reshapes the operands of each dot until `as_gemm` can describe it.
Graph canonicalize_dots(const Graph& graph);

/// Describes a dot, or a convolution primitive without groups.
Gemm as_gemm(const Node& product);

/// Describes a product as its generated kernel computes it: with K in pairs, if the operands are bfloat16.
Gemm as_kernel_gemm(const Node& product);

/// The product's operands, in the order A, B.
std::vector<Tensor> gemm_operands(const Node& product);

/// Whether a generated kernel computes this product. If not, oneDNN does.
bool has_generated_kernel(const Node& product);

/// Upcasts to float32 each bfloat16 product whose K cannot be cut into pairs, such as one over an odd number of
/// channels.
Graph widen_unpaired_products(const Graph& graph);

}  // namespace fulltilt::cpu
