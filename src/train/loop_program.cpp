#include "train/loop_program.h"

#include "core/integers.h"
#include "data/values.h"
#include "graph/primitives.h"
#include "transforms/transforms.h"

namespace fulltilt {
namespace {

const TensorType count_type{DType::int32, {}};

Batch gather_batch(const Examples& roles, const std::vector<Tensor>& arrays, const Tensor& rows) {
  Batch batch;
  auto array = arrays.begin();
  while (batch.inputs.size() < roles.inputs.size()) batch.inputs.push_back(take(*array++, rows));
  while (batch.targets.size() < roles.targets.size()) batch.targets.push_back(take(*array++, rows));
  if (roles.sample_weights) batch.sample_weight = cast(reshape(take(*array, rows), {-1}), DType::float32);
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

}  // namespace

LoopProgram make_loop_program(const Chunk& chunk, size_t most_record_bytes,
                              const std::function<TracedStep(const Batch&)>& trace_step) {
  const OriginScope scope({.layer = "input"});
  std::vector<Tensor> arrays;
  for (const Array& array : all_arrays(chunk.source)) arrays.push_back(parameter(array.type(), "data"));
  const Tensor order = parameter(chunk.order.type(), "order");
  const Tensor first = parameter(count_type, "first");
  const Tensor iteration = parameter(count_type, "iteration");
  const Tensor rows = take(order, first + (iteration * chunk.batch_size) + arange(chunk.batch_size));
  const Batch batch = gather_batch(chunk.source, arrays, rows);
  const OriginScope of_step({.layer = "step"});
  const TracedStep step = trace_step(batch);

  LoopProgram loop;
  std::vector<Tensor> carried;
  std::vector<Tensor> fixed;
  std::vector<Tensor> results;
  for (const auto& [name, entry] : step.state.entries()) {
    const bool changes = !same(entry.before, entry.after);
    (changes ? carried : fixed).push_back(entry.before);
    if (changes) results.push_back(entry.after);
  }
  for (const Tensor& piece : join(carried, fixed))
    loop.state.emplace_back(piece.node().get<ParameterSpec>().name, piece.type());
  fixed = join(join(fixed, arrays), {order, first, iteration});

  size_t record_bytes = 0;
  for (const Tensor& record : step.records) record_bytes += byte_size(record.type());
  loop.capacity = static_cast<int64_t>(std::clamp<size_t>(most_record_bytes / record_bytes, 1, chunk.most_steps));
  std::vector<Tensor> tables;
  std::vector<Tensor> empty_tables;
  for (const Tensor& record : step.records) {
    tables.push_back(parameter({record.dtype(), join({loop.capacity}, record.shape())}, "records"));
    empty_tables.push_back(zeros_like(tables.back()));
    results.push_back(update_row(tables.back(), iteration, record));
  }

  // Outside the loop, the trip count stands where the body has the iteration's number.
  const std::vector<Tensor> outer_carried = parameters_like(carried);
  const std::vector<Tensor> outer_fixed = parameters_like(fixed);
  const Graph body{join(join(carried, tables), fixed), results};
  const Graph graph{join(outer_carried, outer_fixed),
                    counted_loop(body, join(join(outer_carried, empty_tables), outer_fixed))};
  loop.program = {optimize(graph), carried.size()};
  return loop;
}

}  // namespace fulltilt
