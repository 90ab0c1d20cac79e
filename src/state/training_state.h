// The one owner of the variables that steps read and write: weights, the optimizer's state, the seed and the counters.
#pragma once

#include "core/offload.h"
#include "state/device_variables.h"
#include "step/trainer_config.h"

namespace fulltilt {

/// Variables come in through `load`, and go out through `write_back`, to the model. A change that anyone makes to the
/// model is loaded here before the next use, and the model asks for a `write_back` when anyone reads it. So no caller
/// keeps the two in step, and nothing crosses to or from the device until it is needed.
///
/// Variables are keyed by the names in `nn/traced_state.h`, and may have any type.
class TrainingState final : private StateOwner {
 public:
  /// It starts with the trainer's own variables. The model's weights are not made or read until they are needed.
  TrainingState(const TrainerConfig& trainer, Backend& backend);
  TrainingState(const TrainingState&) = delete;
  TrainingState& operator=(const TrainingState&) = delete;
  ~TrainingState() override;

  /// Replaces every variable, as when a run resumes or goes back to an earlier epoch.
  void load(StateCopy copy);
  /// Changes one variable during a run, so that the model gets the change too.
  void load(const std::string& name, const Array& value);
  /// Sets a variable that is the trainer's own, such as the learning rate to start from. The model is left alone.
  void initialize(const std::string& name, const Array& value) { variables_.set(name, offloaded(value)); }

  /// Gives the model the variables and the trainer's settings, unless it has them already.
  void write_back();
  /// Has the next `write_back` give copies on the disk, so that the step after it need not copy the state in memory.
  void download_to_disk() { variables_.download_to_disk(); }
  uint64_t changed_bytes() const { return variables_.changed_bytes(); }
  /// Does a `write_back` after a failure. If the device can no longer be read, the model keeps the last values that it
  /// was given.
  void write_back_what_survives();

  /// These two read without changing the model, so the values may still be checked and rejected.
  Array value(const std::string& name);
  const VariableValues& values();
  /// The name of a weight or of an optimizer's variable that has become NaN or infinite, if any has.
  std::optional<std::string> non_finite_variable();
  /// Whether any variable has got a value since the last call, other than from a step or one at a time.
  bool take_news();
  /// How often a weight that someone changed in the model has been loaded here.
  int64_t weight_changes() const { return weight_changes_; }
  /// See `DeviceVariables::held_for_device`.
  Array held_for_device(const Array& value, bool is_sharded) const {
    return variables_.held_for_device(value, is_sharded);
  }

  /// A program's argument. It is uploaded when it is first needed.
  BufferPtr buffer(const StateArgument& argument);
  /// Where a variable that a program has used now lies.
  const DeviceValue& on_device(const std::string& name) const { return variables_.on_device(name); }
  /// Takes a program's results in place of the arguments that were donated to it.
  void take_results(Task task, std::span<const StateArgument> donated, std::span<BufferPtr> results);

  /// Undoes every step since the last `load` or `write_back`.
  void roll_back() {
    variables_.roll_back();
    has_news_ = true;
  }
  /// Forgets all but the weights, in the model too. The learning rate must then be initialized again.
  void reset();

 private:
  void return_to_model() override;
  void change(const std::string& name, const Array& value) override;
  void initialize_counters();
  void load_model_changes();
  void take_ownership() { model_.set_owner(this); }
  bool owns_model() const { return model_.owner() == this; }

  const TrainerConfig& trainer_;
  ModelContents& model_;
  DeviceVariables variables_;
  /// The model's version when the two last had the same values.
  std::optional<uint64_t> model_version_;
  bool has_news_ = false;
  int64_t weight_changes_ = 0;
};

}  // namespace fulltilt
