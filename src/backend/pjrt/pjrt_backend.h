// The back end for TPUs and GPUs: StableHLO, compiled and run by a plugin through the PJRT C API.
#pragma once

#include <filesystem>
#include <functional>

#include "backend/backend.h"
#include "backend/pjrt/target.h"

namespace fulltilt::pjrt {

inline constexpr std::string_view several_hosts_advice =
    "accelerators across several hosts, such as a TPU pod slice, need JAX's distributed runtime. On every host, pass "
    "--hosts auto to the Python package's command, or in Python call jax.distributed.initialize() first";

struct PluginOptions {
  /// The device's name in messages and reports.
  std::string name;
  std::filesystem::path path;
  Settings client{};
  Settings xla_flags{};
  /// Libraries to load before the plugin, so that it finds these copies. Any that fail to load are skipped.
  std::vector<std::filesystem::path> libraries{};
  /// Whether to run a tiny program at once, because this plugin can open a device that it cannot compile for.
  bool needs_trial = false;
  /// Whether the client lasts as long as the process, because this device is slow to open.
  bool stays_open = false;
  /// How many of the plugin's devices to use. By default, all.
  int64_t replicas = automatic;
  MatmulPrecision matmul_precision = MatmulPrecision::standard;
  /// See `HardwareOptions`.
  std::optional<uint64_t> memory_limit{};
  /// Returns more settings for the client, which depend on the free memory. It is not called while a client is open.
  std::function<Settings(const PluginOptions&)> allocator{};
  /// Returns the latest CUDA that the driver supports, such as 12030 for 12.3, if the driver reports it.
  std::function<std::optional<int>()> cuda_driver_version{};
  /// Environment variables to set before the plugin is loaded.
  std::map<std::string, std::string> environment{};
};

/// The back ends of one plugin share a client, because a TPU allows only one.
std::unique_ptr<Backend> make_backend(const PluginOptions& options);

}  // namespace fulltilt::pjrt
