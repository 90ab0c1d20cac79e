// Noticing that a run has diverged, and ending it with an error and with the last good weights in the model.
#pragma once

#include "state/last_good_state.h"
#include "train/run_recorder.h"
#include "train/soundness.h"

namespace fulltilt {

/// A run with a folder goes back to a checkpoint, and any other run to a copy of the state after an epoch.
class DivergenceGuard {
 public:
  DivergenceGuard(TrainerParts& parts, const Dataset& data, const FitOptions& options, RunProgress& run,
                  RunRecorder& recorder, const PlannedRunners& runners);

  /// Copies the state that a checkpoint is about to replace, if it is small, as that checkpoint may be ruined.
  void keep_state_before_resuming();
  /// Copies the state that the run starts from, if it will have no checkpoints or the state is small.
  void keep_initial_state();
  /// Copies the state after an epoch, unless there are checkpoints, the loss has blown up, or it would hold up the run.
  /// `is_speculating` leaves the copy to `keep_state_behind_speculation`.
  void keep_epoch_state(bool is_speculating);
  /// For `Runner::observe_speculations`. Intact buffers make a copy that costs nothing.
  void keep_state_behind_speculation(std::span<const StateArgument> intact);
  /// Has the recorder save a checkpoint, if it writes any, after checking that the state is finite.
  void save_good_checkpoint();

  // Each of these throws if the run has diverged.
  /// Also adds the execution's losses to the run and to its folder, up to the step that diverged.
  void check_losses(const Execution& execution);
  void check_validation(const Evaluation& validation);
  void check_end_of_run();

 private:
  enum class Seen : uint8_t { by_all_ranks, by_this_rank };

  /// The older copy is kept too, if there is room, until the next step's loss has shown that the new one is good.
  void copy_state();
  /// Whether the epoch before left good weights. The latest loss must be the first of an epoch.
  bool was_last_epoch_good();
  /// Takes each step's loss in order. A loss that is not finite ends the run, but in float16 only several in a row do.
  bool has_diverged(float loss);
  void require_finite_state(Seen seen);
  /// These two are empty if no value of the data is known not to be finite.
  std::string fault_in_training_data() const;
  std::string fault_in_validation_data() const;
  std::string remedy() const;
  [[noreturn]] void fail_and_go_back(const std::string& symptom, Seen seen = Seen::by_all_ranks);

  TrainerParts& parts_;
  const Dataset& data_;
  const FitOptions& options_;
  RunProgress& run_;
  RunRecorder& recorder_;
  const PlannedRunners& runners_;
  bool is_float16_;
  LastGoodState last_good_;
  Soundness soundness_;
  int64_t overflows_ = 0;
  int64_t overflows_in_a_row_ = 0;
  Stopwatch since_last_copy_;
  double last_copy_seconds_ = 0;
  /// The back end's `parking_seconds` at the last copy, until the epoch after that copy has ended.
  std::optional<double> parking_at_last_copy_;
};

}  // namespace fulltilt
