// What a run will take of a device's memory, and what is done to make it fit.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "fulltilt/device.h"

namespace fulltilt {

#pragma GCC visibility push(default)

struct MemoryPart {
  /// "parameters", "gradients", "optimizer", "activations", "input", "padding", or "checkpoint" for the copy of the
  /// state that the host keeps where the host is the device.
  std::string name;
  uint64_t bytes = 0;
};

/// What a layer holds at the peak: its weights, their gradients and slots, and its activations.
struct LayerMemory {
  std::string layer;
  uint64_t bytes = 0;
  /// How much of `bytes` is padding.
  uint64_t padding_bytes = 0;
};

struct Advice {
  /// "idle-accelerator", "input-bound", "dispatch-bound", "callback-bound", "small-batch", "padding", "max-pool",
  /// "precision" or "already-busy". About the model, with a gain of 1: "still-improving", "overfitting" or
  /// "no-better-than-constant".
  std::string code;
  /// The evidence, the change to make, and the likely gain.
  std::string message;
  /// How many times as many examples a second the change is likely to give.
  double gain = 1;
};

/// One training step as a GPU's compiler has built it.
struct CompiledStep {
  /// The number of kernels and library calls.
  int64_t launches = 0;
  /// The total size of what the kernels and library calls write.
  uint64_t written_bytes = 0;
  uint64_t temporary_bytes = 0;
  /// How often the host must wait for a value from the device before it can launch more.
  int64_t host_waits = 0;
  /// Whether a whole execution, with all its steps, is one CUDA graph.
  bool is_one_graph = false;
};

/// Sizes are for one device. The replicas of the cpu device are one device, as they share its memory.
struct Plan {
  std::string device;
  int64_t replicas = 1;
  int64_t batch_size = 0;
  /// Why the batch has this size, if the size was chosen automatically.
  std::string batch_reason{};

  /// Whether the run fits, and its peak, once the remedies are applied.
  bool fits = true;
  uint64_t peak_bytes = 0;
  /// False if `peak_bytes` comes from the device's own compiler.
  bool is_estimate = false;
  /// Fulltilt's own estimate of the peak, before any compiler corrected it.
  uint64_t estimated_peak_bytes = 0;
  /// The peak without any remedy.
  uint64_t unaided_peak_bytes = 0;
  /// Empty if the device does not report its memory and no limit was given.
  std::optional<uint64_t> limit_bytes{};
  /// The parts add up to `peak_bytes`.
  std::vector<MemoryPart> parts{};
  /// The layers, with the largest first.
  std::vector<LayerMemory> layers{};
  /// A sentence for each remedy, such as rematerialisation, in the order in which they were applied.
  std::vector<std::string> remedies{};
  /// If the run does not fit: why, and what would make it fit.
  std::string diagnosis{};

  /// The FLOPs of one step's matrix products and convolutions, over all replicas, without rematerialised ones.
  double flops_per_step = 0;
  /// The roofline estimate, if the accelerator is a known one: no step can be much faster.
  std::optional<double> seconds_per_step{};
  /// The advice that can be given without running.
  std::vector<Advice> advice{};
  /// Set for a GPU target, if the CUDA plugin is installed.
  std::optional<CompiledStep> compiled_step{};
  /// Never `mixed`: a request for `mixed` is resolved for the device.
  Precision precision = Precision::float32;
};

/// Formats a size, as in "7.48 GiB" or "312 MiB".
std::string size_text(uint64_t bytes);
/// Parses "2GiB", "500MB" or a number of bytes. Throws for other text.
uint64_t parse_size(const std::string& text);

#pragma GCC visibility pop

}  // namespace fulltilt
