#include "step/loop_program.h"

#include "core/check.h"
#include "core/integers.h"
#include "data/values.h"
#include "graph/attention.h"
#include "graph/primitives.h"
#include "transforms/rewrite.h"
#include "transforms/transforms.h"

namespace fulltilt {
namespace {

const TensorType count_type{DType::int32, {}};

Batch gather_batch(const Examples& source, const std::vector<Tensor>& arrays, const Tensor& rows) {
  auto array = arrays.begin();
  const auto gathered = [&](const Array& like) {
    return reshape(take(*array++, rows), join(rows.shape(), example_shape(like)));
  };
  Batch batch;
  for (const Array& input : source.inputs) batch.inputs.push_back(gathered(input));
  for (const Array& target : source.targets) batch.targets.push_back(gathered(target));
  for (const Array& like : source.sample_weights) {
    const Tensor weights = cast(gathered(like), DType::float32);
    batch.sample_weights.push_back(example_size(like) == 1 ? reshape(weights, {-1}) : weights);
  }
  if (!batch.sample_weights.empty()) batch.sample_weight = batch.sample_weights[0];
  batch.x = batch.inputs[0];
  if (!batch.targets.empty()) batch.y = batch.targets[0];
  return batch;
}

std::vector<Tensor> parameters_like(const std::vector<Tensor>& originals) {
  std::vector<Tensor> copies;
  copies.reserve(originals.size());
  for (const Tensor& original : originals)
    copies.push_back(parameter(original.type(), original.node().get<ParameterSpec>().name));
  return copies;
}

DType compute_type(Precision precision) {
  ensure(precision != Precision::mixed, "a step's precision has not been chosen");
  return precision == Precision::float32    ? DType::float32
         : precision == Precision::bfloat16 ? DType::bfloat16
                                            : DType::float16;
}

int64_t exchanged_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node* node : graph.nodes()) {
    if (node->op == Op::Loop) {
      const auto trips = static_cast<int64_t>(uniform_value(node->operands.back()).value_or(1));
      bytes += trips * exchanged_bytes(*node->get<LoopSpec>().body);
    }
    for (size_t i = 0; is_collective(node->op) && i < node->types.size(); ++i)
      bytes += static_cast<int64_t>(std::max(byte_size(node->types[i]), byte_size(node->operands[i].type())));
  }
  return bytes;
}

/// Makes a step on texts that are cut shorter than `padded_length` draw the masks that it would at that length, so that
/// back ends agree. Only attention needs this: any other mask of a shorter text is a prefix of the longer one's.
Graph drawing_as_padded(const Graph& step, int64_t padded_length) {
  return rewrite(step, [&](const Node& node) -> std::vector<Tensor> {
    if (!is_attention(node.op)) return {};
    AttentionSpec spec = node.get<AttentionSpec>();
    if (spec.dropout == 0) return {};
    spec.padded_length = padded_length;
    return apply(node.op, node.operands, spec).node().results();
  });
}

/// The loop's body, which is one step, and the values that the loop starts from.
struct Body {
  /// It takes the carried state, the tables, what is fixed, the chunk's first position and the iteration.
  Graph graph;
  /// Its `program` is still empty.
  LoopProgram loop;
  std::vector<Tensor> carried;
  std::vector<Tensor> empty_tables;
  std::vector<Tensor> fixed;
};

Body make_body(const Chunk& chunk, std::optional<int64_t> length, const CapacityBounds& bounds, int64_t replicas,
               const StepVariant& variant, const TraceStep& trace_step) {
  const OriginScope scope({.layer = "input"});
  std::vector<Tensor> arrays;
  for (const std::vector<Array>& each : chunk_arguments(chunk)) arrays.push_back(parameter(each[0].type(), "data"));
  const Tensor first = parameter(count_type, "first");
  const Tensor iteration = parameter(count_type, "iteration");
  const Tensor rows = take(arrays.back(), first + (iteration * chunk.batch_size) + arange(chunk.batch_size));
  Batch batch = gather_batch(chunk.source, arrays, rows);
  if (length) batch.x = batch.inputs[0] = slice(batch.x, {0, 0}, {chunk.batch_size, *length});
  const OriginScope of_step({.layer = "step"});
  const TracedStep step = trace_step(batch, (iteration * chunk.batch_size) + arange(chunk.batch_size));

  LoopProgram loop;
  std::vector<Tensor> carried;
  std::vector<Tensor> fixed;
  std::vector<Tensor> results;
  for (const auto& [name, entry] : step.state.entries()) {
    const bool changes = !same(entry.before, entry.after);
    (changes ? carried : fixed).push_back(entry.before);
    if (changes) results.push_back(entry.after);
  }
  const Tensor replica = parameter(count_type, replica_name);
  if (replicas > 1) fixed.push_back(replica);
  for (const Tensor& piece : join(carried, fixed))
    loop.state.push_back({piece.node().get<ParameterSpec>().name, piece.type()});
  fixed = join(fixed, arrays);

  size_t record_bytes = 0;
  for (const Tensor& record : step.records) record_bytes += byte_size(record.type());
  const size_t fewest = std::max<size_t>(std::min<size_t>(bounds.fewest, bounds.most_bytes / record_bytes), 1);
  loop.capacity = static_cast<int64_t>(std::clamp<size_t>(bounds.bytes / record_bytes, fewest, bounds.most));
  std::vector<Tensor> tables;
  std::vector<Tensor> empty_tables;
  for (const Tensor& record : step.records) {
    tables.push_back(parameter({record.dtype(), join({loop.capacity}, record.shape())}, "records"));
    empty_tables.push_back(zeros_like(tables.back()));
    results.push_back(update_row(tables.back(), iteration, record));
  }

  const int64_t share = share_size(chunk.batch_size, replicas);
  const int64_t microbatches = ceil_div(share, std::min(variant.microbatch_size, share));
  StepPlan plan{{rows, replicas, replica, microbatches, parameter(count_type, "microbatch")},
                compute_type(variant.precision),
                variant.rematerialization_fraction,
                variant.recomputes_activations};
  std::vector<Tensor> outer_carried = parameters_like(carried);
  std::vector<Tensor> outer_fixed = parameters_like(fixed);
  for (size_t i = 0; replicas > 1 && i < loop.state.size(); ++i) {
    StateArgument& piece = loop.state[i];
    piece.is_sharded = is_to_be_sharded(piece, variant);
    if (!piece.is_sharded) continue;
    const TensorType type = shard_type(piece.type, replicas);
    const bool is_carried = i < carried.size();
    plan.shards.push_back({is_carried ? i : i + tables.size(), parameter(type, piece.name)});
    (is_carried ? outer_carried[i] : outer_fixed[i - carried.size()]) = parameter(type, piece.name);
  }
  Graph body = optimize({join(join(carried, tables), join(fixed, {first, iteration})), results}, plan);
  if (length && !contains(chunk.padded_lengths, *length))
    body = drawing_as_padded(body, *std::ranges::lower_bound(chunk.padded_lengths, *length));
  loop.exchanged_bytes_per_step = exchanged_bytes(body);
  return {body, std::move(loop), outer_carried, empty_tables, outer_fixed};
}

/// A body that runs whichever of `bodies` is for the step's text length. Its parameters are theirs, and before the last
/// a list of each step's branch.
Graph branch_by_length(const std::vector<Body>& bodies, const Chunk& chunk) {
  std::vector<Graph> branches(bodies.size());
  std::ranges::transform(bodies, branches.begin(), &Body::graph);
  std::vector<Tensor> parameters = parameters_like(branches[0].parameters);
  const Tensor numbers = parameter({DType::int32, {chunk.most_steps}}, "branches");
  const std::vector<Tensor> results = switch_case(branches, join(parameters, {take(numbers, parameters.back())}));
  parameters.insert(parameters.end() - 1, numbers);
  return {parameters, results};
}

}  // namespace

bool is_to_be_sharded(const StateArgument& piece, const StepVariant& variant) {
  if ((piece.type.dtype != DType::float32 && !is_half(piece.type.dtype)) || element_count(piece.type.shape) < 4096)
    return false;
  if (piece.name.starts_with(optimizer_prefix)) return variant.shards_optimizer;
  const bool is_weight = piece.name.starts_with(weights_prefix) || piece.name.starts_with(other_state_prefix);
  return variant.shards_weights && is_weight && piece.type.shape.size() > 1;
}

LoopProgram make_loop_program(const Chunk& chunk, const CapacityBounds& bounds, int64_t replicas,
                              const StepVariant& variant, const TraceStep& trace_step) {
  std::vector<Body> bodies;
  bodies.reserve(chunk.lengths.size());
  for (const int32_t length : chunk.lengths)
    bodies.push_back(make_body(chunk, length, bounds, replicas, variant, trace_step));
  if (bodies.empty()) bodies.push_back(make_body(chunk, std::nullopt, bounds, replicas, variant, trace_step));
  auto [step, loop, carried, empty_tables, fixed] = bodies.back();
  for (const Body& body : bodies) {
    if (!std::ranges::equal(body.graph.parameters, step.parameters, {}, &Tensor::type, &Tensor::type))
      fail("the texts have several lengths, so the step's state, logs and outputs must not depend on their length");
  }

  const OriginScope scope({.layer = "step"});
  const Tensor range = parameter(range_type(chunk), "range");
  std::vector<Tensor> operands = join(join(carried, empty_tables), join(fixed, {reshape(slice(range, {0}, {1}), {})}));
  if (bodies.size() > 1) {
    step = branch_by_length(bodies, chunk);
    operands.push_back(slice(range, {2}, {chunk.most_steps}));
  }
  operands.push_back(reshape(slice(range, {1}, {1}), {}));
  loop.program = {{join(join(carried, fixed), {range}), counted_loop(step, operands)}, carried.size()};
  return loop;
}

std::vector<std::vector<Array>> chunk_arguments(const Chunk& chunk) {
  std::vector<std::vector<Array>> arguments(all_arrays(chunk.source).size());
  for (const Examples& share : join({chunk.source}, chunk.other_shards)) {
    auto argument = arguments.begin();
    for (const Array& array : all_arrays(share))
      (argument++)
          ->push_back(array.shape().size() > 2 ? array.reshaped({array.shape()[0], example_size(array)}) : array);
  }
  arguments.push_back({chunk.order});
  return arguments;
}

TensorType range_type(const Chunk& chunk) {
  return {DType::int32, {2 + (chunk.lengths.size() > 1 ? chunk.most_steps : 0)}};
}

Trips trips_of(const Chunk& chunk, int64_t steps) {
  Trips trips{steps};
  for (int64_t step = 0; chunk.lengths.size() > 1 && step < steps; ++step) {
    const auto length = std::ranges::find(chunk.lengths, chunk.step_lengths.at(step));
    trips.branches.push_back(static_cast<int32_t>(length - chunk.lengths.begin()));
  }
  return trips;
}

Array range_argument(const Chunk& chunk, int64_t steps) {
  std::vector<int32_t> values =
      join({static_cast<int32_t>(chunk.first), static_cast<int32_t>(steps)}, trips_of(chunk, steps).branches);
  const Shape shape = range_type(chunk).shape;
  values.resize(shape[0]);
  return {shape, values};
}

}  // namespace fulltilt
