// Choosing the hardware that a model runs on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fulltilt {

/// For a setting that Fulltilt should choose by itself.
inline constexpr int64_t automatic = 0;

struct HardwareOptions {
  /// "auto", or the name of one of `devices()`.
  std::string device = "auto";
  /// By default, one for each core that the process may use.
  int64_t threads = automatic;
  /// How many batches one launch on the device works through. It changes the speed, never the result.
  /// By default it is the model's setting, which by default is `automatic`.
  std::optional<int64_t> steps_per_execution{};
};

struct DeviceInfo {
  std::string name;
  bool usable = true;
  /// What the device is, or why it cannot be used.
  std::string description;
};

std::vector<DeviceInfo> devices();

}  // namespace fulltilt
