// Compiling for a device that need not be present.
#pragma once

#include "backend/gpu_spec.h"
#include "backend/pjrt/pjrt_backend.h"
#include "backend/pjrt/stablehlo.h"

namespace fulltilt::pjrt {

/// The devices that a plugin is to compile for.
struct Topology {
  /// libtpu takes a name such as "v5e:2x4".
  std::string name;
  Settings options{};
  Platform platform = Platform::tpu;
};

Topology gpu_topology(std::string_view kind, const GpuSpec& gpu, uint64_t memory_bytes, double bytes_per_second,
                      int64_t devices, int64_t hosts);

struct CompilerStats {
  /// What a run would take of each device's memory, arguments included.
  int64_t bytes = 0;
  /// Statistics on one step, which only the GPU's compiler gives.
  std::optional<CompiledStep> step{};
};

/// Nothing is autotuned, so on a GPU the statistics leave out cuDNN's scratch space.
CompilerStats compile_ahead_of_time(const PluginOptions& plugin, const Topology& topology, const Module& module,
                                    int64_t replicas = 1);

}  // namespace fulltilt::pjrt
