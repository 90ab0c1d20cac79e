#include "step/program_cache.h"

#include "core/integers.h"
#include "data/values.h"
#include "graph/primitives.h"
#include "step/execution_limits.h"
#include "transforms/transforms.h"

namespace fulltilt {
namespace {

bool has_attention(const Graph& graph) { return std::ranges::any_of(graph.nested_nodes(), is_attention, &Node::op); }

/// Expands attention into matrix products, whose arithmetic an estimate can count.
Program with_plain_attention(const Program& program) {
  return has_attention(program.graph) ? Program{simplify(expand_attention(program.graph)), program.donated} : program;
}

std::vector<size_t> unchanged_weights(const LoopProgram& loop) {
  std::vector<size_t> numbers;
  for (size_t i = loop.program.donated; i < loop.state.size(); ++i) {
    const std::string& name = loop.state[i].name;
    if (name.starts_with(weights_prefix) || name.starts_with(other_state_prefix)) numbers.push_back(i);
  }
  return numbers;
}

}  // namespace

const CompiledLoop& ProgramCache::compiled(const ProgramRequest& request,
                                           const std::function<void()>& before_compiling) {
  Entry& entry = entry_for(request);
  if (!entry.compiled && before_compiling) before_compiling();
  compile(request, entry);
  entry.is_trial = false;
  return entry.compiled.value();
}

const ProgramEstimate& ProgramCache::estimated(const ProgramRequest& request) {
  Entry& entry = entry_for(request);
  if (entry.estimate) return *entry.estimate;
  timed([&] {
    const LoopProgram& loop = traced(request, entry);
    const Chip* chip = trainer_.chip();
    const bool is_tpu = chip != nullptr && chip->is_tpu();
    ProgramEstimate found{estimate(with_plain_attention(loop.program), is_tpu), false, loop.state,
                          loop.program.donated};
    if (std::optional<Footprint> own = backend_.footprint(loop.program)) {
      found.footprint = std::move(*own);
      found.is_exact = true;
    } else if (!trainer_.traits().is_host) {
      found.footprint = estimate(backend_.lowered(loop.program), is_tpu).footprint;
    }
    entry.estimate = std::move(found);
  });
  return entry.estimate.value();
}

std::optional<uint64_t> ProgramCache::device_bytes(const ProgramRequest& request) {
  Entry& entry = entry_for(request);
  compile(request, entry);
  if (!entry.device_bytes) entry.device_bytes = entry.compiled.value().executable->device_bytes();
  return entry.device_bytes;
}

Executable& ProgramCache::copier(const std::vector<TensorType>& types, const std::function<void()>& before_compiling) {
  const auto known = std::ranges::find(copiers_, types, &Copier::types);
  if (known != copiers_.end()) return *known->executable;
  before_compiling();
  timed([&] {
    std::vector<Tensor> values(types.size());
    std::ranges::transform(types, values.begin(), [](const TensorType& type) { return parameter(type); });
    copiers_.push_back({types, backend_.compile({{values, values}})});
  });
  return *copiers_.back().executable;
}

void ProgramCache::drop_trials() {
  for (auto& [key, entry] : entries_) {
    entry.traced.reset();
    if (entry.is_trial) entry.compiled.reset();
  }
}

void ProgramCache::drop_stale() {
  const RunConstants& now = trainer_.run_constants();
  if (now == traced_with_) return;
  const bool are_all_stale = now.draws_by_names != traced_with_.draws_by_names;
  std::erase_if(entries_,
                [&](const auto& entry) { return are_all_stale || std::get<Task>(entry.first) == Task::train; });
  traced_with_ = now;
}

int64_t ProgramCache::record_rows(const ProgramRequest& request) const {
  // Logs are small, so their table has one size, and no compiler sees another program for other steps per execution.
  return request.task == Task::predict ? request.chunk.most_steps
                                       : std::max(most_automatic_steps, trainer_.steps_per_execution());
}

ProgramCache::Entry& ProgramCache::entry_for(const ProgramRequest& request) {
  drop_stale();
  const Chunk& chunk = request.chunk;
  std::vector<Array> arrays = join(all_arrays(chunk.source), {chunk.order, placeholder(range_type(chunk))});
  if (chunk.target_scaling) arrays.push_back(*chunk.target_scaling);
  Key key{request.task,
          chunk.source.inputs.size(),
          chunk.source.targets.size(),
          {},
          chunk.batch_size,
          record_rows(request),
          (request.augmentation == Augmentation{} ? "" : to_string(request.augmentation)) + chunk.pixel_range,
          request.variant,
          chunk.lengths,
          chunk.padded_lengths};
  for (const Array& array : arrays) std::get<3>(key).emplace_back(array.dtype(), array.shape());
  return entries_[std::move(key)];
}

const LoopProgram& ProgramCache::traced(const ProgramRequest& request, Entry& entry) const {
  if (entry.traced) return *entry.traced;
  const bool predicts = request.task == Task::predict;
  const int64_t rows = record_rows(request);
  const CapacityBounds bounds{std::min(trainer_.steps_per_execution(), rows), rows,
                              predicts ? staging_bytes : log_table_bytes,
                              predicts ? SIZE_MAX : largest_log_table_bytes};
  std::vector<LogColumn> logs;
  const auto trace = [&](const Batch& batch, const Tensor& example_offsets) {
    logs.clear();
    return trace_step(trainer_, request, batch, example_offsets, logs);
  };
  StepVariant variant = request.variant;
  variant.recomputes_activations = trainer_.traits().recomputes_activations;
  LoopProgram& loop =
      entry.traced.emplace(make_loop_program(request.chunk, bounds, trainer_.device().replicas, variant, trace));
  if (request.task != Task::train) loop.program.steady = unchanged_weights(loop);
  entry.logs = std::move(logs);
  return loop;
}

void ProgramCache::compile(const ProgramRequest& request, Entry& entry) {
  if (entry.compiled) return;
  if (on_compile_ && announced_.insert(request.task).second) {
    constexpr std::array steps{"the training step", "the evaluation step", "the prediction step"};
    on_compile_(steps.at(static_cast<size_t>(request.task)));
  }
  timed([&] {
    const LoopProgram& loop = traced(request, entry);
    entry.compiled = {backend_.compile(loop.program), loop.state, loop.program.donated, loop.capacity, entry.logs,
                      loop.exchanged_bytes_per_step};
    entry.traced.reset();
  });
}

void ProgramCache::timed(const std::function<void()>& work) {
  const auto span = timeline_.span(Activity::compile);
  const Stopwatch stopwatch;
  work();
  seconds_ += stopwatch.seconds();
}

}  // namespace fulltilt
