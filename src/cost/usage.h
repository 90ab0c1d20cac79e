// Execution configs, which say how a step is run, and the memory that each takes.
#pragma once

#include <map>

#include "fulltilt/device.h"
#include "fulltilt/plan.h"

namespace fulltilt {

/// Ways to save memory, in the order in which the planner tries them.
struct Remedies {
  /// The most input to stage at a time. With any limit, arrays are staged too, and not kept on an accelerator.
  uint64_t staging_limit = UINT64_MAX;
  /// See `rematerialize`.
  double rematerialization_fraction = 0;
  bool shards_optimizer = false;
  /// The number of microbatches over which a batch's gradients are accumulated.
  int64_t microbatches = 1;
  /// Whether the weights and their gradients are sharded too. It costs the most time, so it comes last.
  bool shards_weights = false;

  friend auto operator<=>(const Remedies&, const Remedies&) = default;
};

struct ExecutionConfig {
  int64_t batch_size = 0;
  Remedies remedies{};
  Precision precision = Precision::float32;

  friend auto operator<=>(const ExecutionConfig&, const ExecutionConfig&) = default;
};

/// The most examples that a replica works on at a time under `config`. If rounding up would leave fewer microbatches
/// than were asked for, the size is one smaller, and so there may be more.
int64_t microbatch_size(const ExecutionConfig& config, int64_t replicas);

/// The bytes in use on one device at the peak, by purpose.
struct Usage {
  uint64_t parameters = 0;
  uint64_t gradients = 0;
  uint64_t optimizer = 0;
  uint64_t activations = 0;
  uint64_t input = 0;
  uint64_t padding = 0;
  uint64_t checkpoint = 0;
  std::map<std::string, LayerMemory> layers{};

  bool is_estimate = true;
  /// Whether the sizes are of host memory, and so cover all the replicas on the host.
  bool is_host = false;
  bool has_batch_statistics = false;
  /// The message of the device's compiler, if it rejected the program as too large.
  std::string compiler_error{};

  uint64_t peak() const { return parameters + gradients + optimizer + activations + input + padding + checkpoint; }
  std::vector<MemoryPart> parts() const;
  std::vector<LayerMemory> largest_layers() const;
  /// Adjusts the parts to add up to `bytes`, the peak that a compiler reported. The difference goes to the parts whose
  /// estimates are least certain.
  void correct(uint64_t bytes);
};

}  // namespace fulltilt
