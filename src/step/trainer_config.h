// What a trainer's steps compute, and on what kind of device: its options, merged with the model's compile settings.
#pragma once

#include "backend/backend.h"
#include "cost/chips.h"
#include "fulltilt/trainer.h"
#include "models/model_contents.h"

namespace fulltilt {

/// Settings that a run fixes when it begins, and keeps when it resumes. They are built into the traced step.
struct RunConstants {
  /// The learning rate is multiplied by this. With `scale_lr`, it is the number of replicas that the run began on.
  double learning_rate_scale = 1;
  /// Whether a layer's random numbers follow its name and not its position, as in a run that began in format 1.
  bool draws_by_names = false;

  friend bool operator==(const RunConstants&, const RunConstants&) = default;
};

/// It holds settings only: no weights, buffers or programs.
class TrainerConfig {
 public:
  /// Throws if an option is out of range. `backend` is only asked to describe its device.
  TrainerConfig(Model model, TrainerOptions options, const Backend& backend);

  const Model& model() const { return model_; }
  bool is_exported() const { return model_.contents().exported.has_value(); }
  bool is_built() const { return model_.contents().is_built(); }
  /// What an error in tracing a step begins with. Native layers were checked before, so there the data is at fault.
  std::string blamed_for_tracing(const std::string& data_name) const {
    return is_exported() ? "the model's step cannot be compiled" : data_name;
  }
  const TrainerOptions& options() const { return options_; }
  /// The optimizer, losses and metrics in effect. After `set_schedule_end`, the schedule has its length.
  const CompileSettings& settings() const { return settings_; }
  /// The optimizer as the user gave it, so its schedule's length may still be automatic.
  const std::optional<Optimizer>& requested_optimizer() const { return requested_optimizer_; }
  /// The metrics that are computed from counts, such as AUC, by the names that they are logged under.
  const std::map<std::string, Statistic>& statistics() const { return statistics_; }
  int64_t steps_per_execution() const { return settings_.steps_per_execution; }
  /// `given`, or without it the batch size per replica times the replicas, if the options have one.
  std::optional<int64_t> batch_size(std::optional<int64_t> given) const;
  /// Throws, with the reason, if a setting that the task needs is missing.
  void require_settings(Task task) const;

  /// The device, with the precision that the options and the model's policy select on it.
  const DeviceInfo& device() const { return device_; }
  const DeviceTraits& traits() const { return traits_; }
  const Replicas& replicas() const { return replicas_; }
  /// Null unless the device is a known accelerator.
  const Chip* chip() const { return chip_; }

  const RunConstants& run_constants() const { return run_constants_; }
  void set_run_constants(const RunConstants& constants) { run_constants_ = constants; }
  /// The learning rate's scale for a run that begins on this device.
  double default_learning_rate_scale() const;
  /// Makes a schedule that has no length of its own end at this iteration. Throws if it needs one and there is none.
  void set_schedule_end(std::optional<int64_t> last_iteration);
  void clear_schedule_end() { settings_.optimizer = requested_optimizer_; }

 private:
  void merge_options();
  void check_metrics();

  Model model_;
  TrainerOptions options_;
  CompileSettings settings_;
  UnsupportedSettings unsupported_;
  std::optional<Optimizer> requested_optimizer_;
  std::map<std::string, Statistic> statistics_;
  DeviceInfo device_;
  DeviceTraits traits_;
  Replicas replicas_;
  const Chip* chip_;
  RunConstants run_constants_;
};

}  // namespace fulltilt
