// A step inside a counted loop: the one program that an execution runs.
#pragma once

#include "backend/backend.h"
#include "data/feed.h"
#include "fulltilt/step.h"
#include "nn/traced_state.h"

namespace fulltilt {

/// Each replica's number, which a program reads as if it were state.
inline const std::string replica_name = "replica";

struct TracedStep {
  TracedState state;
  /// What is kept of each step: its logs, or its predictions.
  std::vector<Tensor> records;
};

/// How a step saves memory, and the precision that it computes in.
struct StepVariant {
  /// The most examples that a replica works on at a time.
  int64_t microbatch_size = INT64_MAX;
  /// See `rematerialize`.
  double rematerialization_fraction = 0;
  bool shards_optimizer = false;
  Precision precision = Precision::float32;
  bool shards_weights = false;
  /// See `DeviceTraits`.
  bool recomputes_activations = false;

  friend auto operator<=>(const StepVariant&, const StepVariant&) = default;
};

/// A variable that a program reads, by name.
struct StateArgument {
  std::string name;
  /// The type of the whole value, even if it is sharded.
  TensorType type;
  /// Whether each replica is given only its part, of `shard_type`.
  bool is_sharded = false;
};
/// Gathering a small variable or a bias would cost more time than its memory is worth.
bool is_to_be_sharded(const StateArgument& piece, const StepVariant& variant);

/// Its arguments are `state`, of which the donated part comes first; then `chunk_arguments`; then `range_argument`.
/// Its results are the donated state, and then each record with a row for each of `capacity` steps.
struct LoopProgram {
  Program program;
  std::vector<StateArgument> state;
  int64_t capacity = 1;
  int64_t exchanged_bytes_per_step = 0;
};

/// A loop's capacity is the number of steps whose records fit in `bytes`, but from `fewest` to `most`.
struct CapacityBounds {
  int64_t fewest;
  int64_t most;
  size_t bytes;
  /// The records never take more than this, even if the capacity is then below `fewest`.
  size_t most_bytes;
};

/// `example_offsets` says, for each example, how many come before it in the execution.
using TraceStep = std::function<TracedStep(const Batch& batch, const Tensor& example_offsets)>;

/// The program serves every chunk with the types, batch size and lengths of `chunk`. The step is traced for each
/// length.
LoopProgram make_loop_program(const Chunk& chunk, const CapacityBounds& bounds, int64_t replicas,
                              const StepVariant& variant, const TraceStep& trace_step);

/// The chunk's arrays, and then its order: each as one array for all replicas, or as one for each. Each example is one
/// row, which a TPU stores without padding every image.
std::vector<std::vector<Array>> chunk_arguments(const Chunk& chunk);
/// The loop's trip count for the first `steps` of the chunk, and each trip's branch if texts have several lengths.
Trips trips_of(const Chunk& chunk, int64_t steps);
/// The range is the chunk's first position and its trips. They are one array, as each transfer to a device has a cost.
TensorType range_type(const Chunk& chunk);
Array range_argument(const Chunk& chunk, int64_t steps);

}  // namespace fulltilt
