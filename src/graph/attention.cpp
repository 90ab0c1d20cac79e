#include "graph/attention.h"

#include "core/integers.h"
#include "graph/primitives.h"

namespace fulltilt {
namespace {

/// Swaps the positions and the heads.
Tensor swapped(const Tensor& x) { return transpose(x, {0, 2, 1, 3}); }

/// A matrix product for each example and head, in the precision of `rhs`.
Tensor product(const Tensor& lhs, int64_t lhs_axis, const Tensor& rhs, int64_t rhs_axis) {
  return dot(is_half(rhs.dtype()) ? as_half(lhs, rhs.dtype()) : lhs, rhs, {{lhs_axis}, {rhs_axis}, {0, 1}, {0, 1}});
}

/// What `places_within` would give this block's scores within the whole attention, with the same uint32 wraparound.
Tensor places_in_block(const Shape& shape, const QueryBlock& block) {
  const auto along = [&](int64_t axis) { return cast(positions(shape, axis), DType::uint32); };
  const Tensor query = along(2) + cast(block.first_query, DType::uint32);
  return (((along(1) * block.queries) + query) * block.keys) + along(3);
}

Tensor kept_weights(const Tensor& draws, const Shape& shape, const AttentionSpec& spec,
                    std::optional<QueryBlock> block) {
  if (spec.padded_length > 0) {
    block = block.value_or(QueryBlock{scalar(0, DType::int32), shape[2], shape[3]});
    block = {block->first_query, block->queries > 1 ? spec.padded_length : 1, spec.padded_length};
  }
  const auto word = [&](DrawWord which) {
    return broadcast_in(reshape(slice(draws, {0, which}, {shape[0], 1}), {shape[0]}), shape, {0});
  };
  const WordPair key{word(first_key_word), word(second_key_word)};
  const Tensor places = block ? places_in_block(shape, *block) : places_within(shape);
  return greater_equal(uniform_at(key, {word(example_word), word(place_word) + places}), spec.dropout);
}

}  // namespace

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& visible, double dropout,
                 const WordPair& random_key, bool is_causal) {
  const int64_t batch = query.extent(0);
  const Tensor mask = visible.defined() ? visible : scalar(1, DType::boolean);
  Shape mask_shape = join(Shape(std::max<int64_t>(4 - mask.rank(), 0), 1), mask.shape());
  mask_shape[0] = batch;
  std::vector operands{query, key, value, broadcast_to(mask, mask_shape)};
  if (dropout > 0) {
    const Shape column{batch, 1};
    operands.push_back(concatenate({broadcast_to(random_key[0], column), broadcast_to(random_key[1], column),
                                    cast(positions(column, 0), DType::uint32), full(column, 0, DType::uint32)},
                                   1));
  }
  return apply(Op::Attention, operands, AttentionSpec{dropout, is_causal});
}

Tensor causal_mask(const Shape& shape, const Operand& first_query) {
  const int64_t rank = std::ssize(shape);
  const Tensor queries = positions(shape, rank - 2) + first_query;
  return less_equal(positions(shape, rank - 1), queries);
}

std::vector<Tensor> attention_by_heads(Op op, const std::vector<Tensor>& operands, const AttentionSpec& spec,
                                       const std::optional<QueryBlock>& block) {
  const Tensor& query = operands[0];
  const Tensor& key = operands[1];
  const Tensor& value = operands[2];
  const Tensor scores = product(query, 3, key, 3);
  Tensor visible = broadcast_to(operands[attention_floats(op)], scores.shape());
  if (spec.is_causal)
    visible = visible & causal_mask({query.extent(2), key.extent(2)}, block ? Operand(block->first_query) : 0);
  // As in Keras, a query that sees nothing has no weights.
  const Tensor weights = where(visible, softmax(where(visible, scores, -1e9)), 0);
  const Tensor kept = spec.dropout > 0 ? kept_weights(operands.back(), scores.shape(), spec, block) : Tensor{};
  const auto dropped = [&](const Tensor& x) {
    return kept.defined() ? where(kept, x * (1 / (1 - spec.dropout)), 0) : x;
  };
  if (op == Op::Attention) return {product(dropped(weights), 3, value, 2)};

  const Tensor& gradient = operands[3];
  const Tensor of_weights = dropped(product(gradient, 3, value, 3));
  const Tensor of_scores = weights * (of_weights - sum(of_weights * weights, {3}, true));
  return {product(of_scores, 3, key, 2), product(of_scores, 2, query, 2), product(dropped(weights), 2, gradient, 2)};
}

std::vector<Tensor> decompose_attention(Op op, std::vector<Tensor> operands, const AttentionSpec& spec) {
  for (size_t i = 0; i < attention_floats(op); ++i) operands[i] = swapped(operands[i]);
  std::vector<Tensor> results = attention_by_heads(op, operands, spec);
  for (Tensor& result : results) result = swapped(result);
  return results;
}

}  // namespace fulltilt
