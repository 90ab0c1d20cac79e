// Rewrites that spare a GPU or a TPU passes over memory.
#pragma once

#include "graph/graph.h"

namespace fulltilt::pjrt {

/// Takes the mean and the variance of a batch normalisation in one pass.
Graph fuse_statistics(const Graph& graph);

/// Rounds each half-precision product to that precision, as Keras does, so that cuBLAS writes half as much. A model's
/// last products, which give its outputs, keep every digit.
Graph narrow_products(const Graph& graph);

/// Expands the gradients of a small dense layer's weights into short sums, which XLA fuses with their updates. Each
/// gradient would otherwise cost a launch of its own.
Graph fuse_small_gradients(const Graph& graph);

/// For a GEMM with a long K and a small result, XLA uses split-K by a power of two, and copies both operands if K then
/// needs padding. This pass splits K evenly beforehand, where a divisor allows.
Graph split_k(const Graph& graph);

/// XLA sums up to 4,096 rows in one stage, with a block of threads for each 32 columns. So the gradient of a bias of
/// 256 keeps only eight multiprocessors busy. This pass first sums several parts of the rows side by side.
Graph split_column_sums(const Graph& graph);

/// Replaces the gradient of max pooling by gathers. XLA would make it a scatter with atomic additions.
Graph unpool_by_gathers(const Graph& graph);

}  // namespace fulltilt::pjrt
