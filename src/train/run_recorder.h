// Keeping a call of `fit` in its run folder: the losses, the history, the checkpoints, the reports and the model.
#pragma once

#include <set>

#include "store/run_folder.h"
#include "store/run_reports.h"
#include "train/callbacks/best_metric.h"
#include "train/planned_runners.h"
#include "train/run_progress.h"

namespace fulltilt {

/// Without a folder in the options, and on every rank but the first, it writes nothing.
class RunRecorder {
 public:
  RunRecorder(TrainerParts& parts, const FitOptions& options, RunProgress& run, const PlannedRunners& runners);

  /// Locks the folder, and returns the checkpoint to resume from, on every rank. No file is changed yet.
  std::optional<Checkpoint> open(const Dataset& data);
  /// See `RunFolder::last_sound_step`. Only the first rank knows it.
  std::optional<int64_t> last_sound_step() const { return folder_ ? folder_->last_sound_step() : std::nullopt; }
  /// Whether the folder has a model from an earlier end of the run. Only the first rank knows it.
  bool has_earlier_model() const { return folder_ && folder_->has_earlier_model(); }
  /// The step with which the best epoch ended.
  std::optional<int64_t> best_step();
  /// Puts a checkpoint's variables in the training state.
  void load(const Checkpoint& checkpoint);
  /// A run that is interrupted before its first step leaves the folder as it found it.
  void note_interruption() { is_interrupted_ = true; }
  bool writes() const { return folder_ && (reports_ || !run_.step_losses().empty() || !is_interrupted_); }

  /// Writes the losses that are new.
  void record_steps();
  /// Writes the epoch that has just ended, and notes whether it is the best.
  void record_epoch();
  /// Every rank must call this before the first saves a checkpoint or the model.
  void gather_state();
  /// The checkpoint of `sound_step` is kept, however old it is.
  void save_checkpoint(std::optional<int64_t> sound_step);
  /// About how long one checkpoint takes to fetch and to write.
  double checkpoint_seconds() const;
  /// After an error: the steps so far are written, so that no earlier run in the folder passes for this one.
  void record_failure();
  /// Writes the model and the reports. Without a profile, that of an earlier call stays.
  void finish(const std::optional<Profile>& profile, std::optional<int64_t> last_sound_step = {});
  /// Ends a run that has diverged. Loads the first rank's checkpoint of `step` into the training state, finishes the
  /// folder with that model, and returns the step. Without such a checkpoint it writes no model, and returns nothing.
  /// All of `ranks` must call it.
  std::optional<int64_t> finish_at_checkpoint(std::optional<int64_t> step, const RankGroup& ranks);

 private:
  const RunOrigin& origin();
  /// The first call replaces any earlier run's files with this run's.
  RunFolder& begun_folder();
  void write_steps();
  VariableValues variables_to_keep();
  RunSummary summary(const Progress& progress, const std::optional<Profile>& profile) const;
  std::string best_key() const { return "best_checkpoint/" + monitor_.name; }
  CallbackState& best_state() { return run_.state(best_key()); }

  TrainerParts& parts_;
  const FitOptions& options_;
  RunProgress& run_;
  const PlannedRunners& runners_;
  Monitor monitor_;
  BestMetric best_;
  std::optional<RunFolder> folder_;
  /// Empty until the folder has been begun.
  std::optional<RunReports> reports_;
  /// How many of this call's losses the folder has.
  int64_t steps_written_ = 0;
  bool is_interrupted_ = false;
  /// Those of `ModelIdentity`.
  std::set<std::string> listed_variables_;
  double longest_fetch_seconds_ = 0;
};

}  // namespace fulltilt
