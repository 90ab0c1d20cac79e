// The back end for TPUs and GPUs: StableHLO, compiled and run by a plugin through the PJRT C API.
#pragma once

#include <filesystem>
#include <map>
#include <variant>

#include "backend/backend.h"

namespace fulltilt::pjrt {

using Setting = std::variant<bool, int64_t, float, std::string, std::vector<int64_t>>;
using Settings = std::map<std::string, Setting>;

inline constexpr std::string_view several_hosts_advice =
    "accelerators across several hosts, such as a TPU pod slice, are not supported yet. Use one host of up to 8 chips";

struct PluginOptions {
  /// What the device is to be called.
  std::string name;
  std::filesystem::path path;
  Settings client{};
  Settings xla_flags{};
  /// Loaded first, as far as they can be, so that the plugin finds these copies.
  std::vector<std::filesystem::path> libraries{};
  /// Whether to run a tiny program at once, because this plugin can open a device that it cannot compile for.
  bool needs_trial = false;
  /// Whether the client lasts as long as the process, because this device is slow to open.
  bool stays_open = false;
  /// How many of its devices to use. By default, all.
  int64_t replicas = automatic;
};

/// The back ends of one plugin share a client, because a TPU allows only one.
std::unique_ptr<Backend> make_backend(const PluginOptions& options);

/// Compiles for a device that need not be here, such as the topology "v5e:2x4" of libtpu. Returns the bytes that a run
/// would take of each device's memory.
int64_t compile_ahead_of_time(const std::filesystem::path& plugin, const std::string& topology, const Program& program,
                              int64_t replicas = 1);

}  // namespace fulltilt::pjrt
