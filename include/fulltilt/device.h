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
  /// The name of one of `devices()`; "pjrt:PATH" for a plugin's file; or "auto" for a TPU, else a GPU, else the CPU.
  std::string device = "auto";
  /// For the cpu device. By default, one for each core that the process may use.
  int64_t threads = automatic;
  /// How many batches one launch on the device works through. It changes the speed, never the result.
  /// By default it is the model's setting, which by default is `automatic`.
  std::optional<int64_t> steps_per_execution{};
  /// Whether to warn, on standard error, of a TPU or a GPU that goes unused.
  bool warn_of_unused = true;
  /// Folders of Python packages in which to look for a plugin first.
  std::vector<std::string> package_folders{};
};

struct DeviceInfo {
  std::string name;
  bool usable = true;
  /// What the device is, or why it cannot be used.
  std::string description;
  /// Whether its hardware is here, usable or not.
  bool present = true;
};

/// Tries each, the best first.
std::vector<DeviceInfo> devices();

/// Tries one, by any name that `HardwareOptions::device` takes but "auto".
DeviceInfo find_device(const std::string& name);

struct DeviceCheck {
  /// Of the table of primitives and their gradients.
  int64_t cases = 0;
  /// The largest difference from the reference in a short training run's losses and weights.
  double training_difference = 0;
  /// Everything that is off by more than rounding.
  std::vector<std::string> failures;
  /// For a small dense model.
  double seconds_per_step_at_one = 0;
  double seconds_per_step_at_auto = 0;
  int64_t auto_steps_per_execution = 0;
};

/// Compares a device with the reference, and times it at one and at automatic steps per execution.
DeviceCheck check_device(const std::string& name);

}  // namespace fulltilt
