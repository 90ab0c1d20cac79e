// The back end for TPUs and GPUs: StableHLO, compiled and run by a plugin through the PJRT C API.
#pragma once

#include <filesystem>
#include <map>
#include <variant>

#include "backend/backend.h"

namespace fulltilt::pjrt {

using Setting = std::variant<bool, int64_t, float, std::string, std::vector<int64_t>>;
using Settings = std::map<std::string, Setting>;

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
};

/// Runs on the plugin's first device. The back ends of one plugin share a client, because a TPU allows only one.
std::unique_ptr<Backend> make_backend(const PluginOptions& options);

/// Compiles for a device that need not be here, such as the topology "v5e:2x4" of libtpu. Returns the bytes of device
/// memory that a run would take.
int64_t compile_ahead_of_time(const std::filesystem::path& plugin, const std::string& topology, const Program& program);

}  // namespace fulltilt::pjrt
