// A step inside a counted loop: the one program that an execution runs.
#pragma once

#include "backend/backend.h"
#include "data/feed.h"
#include "fulltilt/step.h"
#include "nn/traced_state.h"

namespace fulltilt {

struct TracedStep {
  TracedState state;
  /// What is kept of each step: its logs, or its predictions.
  std::vector<Tensor> records;
};

/// Its arguments are `state`, of which the donated part comes first; then the chunk's arrays, its order and its first
/// position; then the number of steps. Its results are the donated state, and then each record with a row for each
/// of `capacity` steps.
struct LoopProgram {
  Program program;
  std::vector<std::pair<std::string, TensorType>> state;
  int64_t capacity = 1;
};

/// Serves every chunk with the types, the batch size and the `most_steps` of this one. The capacity is lower than
/// that only if the records would take more than `most_record_bytes`.
LoopProgram make_loop_program(const Chunk& chunk, size_t most_record_bytes,
                              const std::function<TracedStep(const Batch&)>& trace_step);

}  // namespace fulltilt
