// Comparing the cpu back end's dots and convolutions, with an epilogue fused into them, with the reference's.
#pragma once

#include "backend/cpu/codegen/target.h"
#include "core/random.h"
#include "graph/graph.h"

namespace fulltilt::test {

int64_t one_of(Random& random, const Shape& choices);
WindowSpec random_windows(Random& random, const Shape& sizes, const Shape& dilations);

/// Recomputes `product` with its operands rounded to bfloat16.
Tensor in_bfloat16(const Tensor& product);
/// A bias, an activation, a skip connection and a sum over the rows.
Graph with_epilogue(const Tensor& product, DType dtype = DType::float32);
std::vector<Array> random_arguments(const Graph& graph);

void expect_agreement(const Tensor& product, DType dtype, const cpu::Target& target = cpu::host_target());
/// Of the convolution and both its gradients.
void expect_agreement(const WindowSpec& spec, int64_t filters, DType dtype = DType::float32,
                      const cpu::Target& target = cpu::host_target());
/// Each size is [batch, M, K, N].
void expect_agreement_of_every_layout(const std::vector<Shape>& sizes, DType dtype,
                                      const cpu::Target& target = cpu::host_target());

}  // namespace fulltilt::test
