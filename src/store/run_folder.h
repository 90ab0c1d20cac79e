// Writing a run into its folder as it trains, and finding the checkpoint to resume it from.
#pragma once

#include <atomic>
#include <future>

#include "core/files.h"
#include "store/checkpoint.h"
#include "store/history_file.h"
#include "store/renaming.h"
#include "store/run_layout.h"

namespace fulltilt {

/// Callers see the model's present names, and the files keep those of the run's first start.
class RunFolder {
 public:
  /// Throws if the folder holds a run that may not be, or cannot be, resumed or replaced, or is in use.
  RunFolder(RunOptions options, RunSettings settings);

  /// The newest checkpoint that opens, if the run is being resumed.
  const std::optional<Checkpoint>& resume_point() const { return resume_point_; }
  /// The `RunDescription::last_sound_step` of the run that is being resumed.
  std::optional<int64_t> last_sound_step() const { return earlier_.last_sound_step; }
  /// The losses of steps.csv up to `last_step`, by step.
  std::map<int64_t, float> step_losses(int64_t last_step) const;
  /// In rising order.
  std::vector<int64_t> checkpoint_steps() const;
  /// Whether the run that is being resumed had ended with a model.
  bool has_earlier_model() const { return earlier_.has_model; }
  /// Writes the first files. No file of an earlier run changes before this, so a run that fails to start loses nothing.
  void begin(const Model& model, const CompileSettings& compiled, const RunState& run,
             const std::optional<ExecutionConfig>& config);

  void record_steps(int64_t first_step, std::span<const float> losses);
  void record_epoch(const Logs& logs);
  /// Waits for the previous checkpoint, and writes this one on another thread. Older checkpoints are then removed,
  /// except those of `spared_steps`. A failure to write is thrown by a later call.
  void save(Checkpoint checkpoint, std::vector<std::optional<int64_t>> spared_steps);
  /// Nothing, with a warning, if that checkpoint is missing or damaged. See `defer_checkpoint`.
  std::optional<Checkpoint> checkpoint_at(int64_t step);
  /// `last_sound_step` is for a run that has diverged.
  void finish(const Model& model, std::optional<int64_t> best_step, std::optional<int64_t> kept_epoch,
              std::optional<int64_t> last_sound_step);
  /// For a run that has diverged and has no sound checkpoint to go back to. If an earlier end of the run wrote a
  /// model, that stays the folder's.
  void finish_without_checkpoint();

  /// The longest that a checkpoint has taken to write. Empty until one has been written.
  std::optional<double> longest_write_seconds() const;

 private:
  std::vector<std::filesystem::path> checkpoints() const;
  void find_resume_point();
  /// Skips damaged checkpoints with a warning, and throws if all are damaged.
  std::optional<Checkpoint> newest_checkpoint() const;
  void save_model(const Model& model) const;
  void write(const Checkpoint& checkpoint, const std::vector<std::optional<int64_t>>& spared_steps);
  void wait_for_writer();

  RunOptions options_;
  RunSettings settings_;
  FolderLock lock_;
  std::optional<Checkpoint> resume_point_;
  /// The description of the run that is being resumed, from before `begin` replaced it.
  RunDescription earlier_;
  std::optional<AppendedFile> steps_;
  std::optional<HistoryFile> history_;
  std::vector<Logs> stored_epochs_;
  Renaming to_stored_;
  Renaming to_present_;
  std::atomic<double> longest_write_seconds_ = 0;
  /// It is the last member because its destructor waits for the thread, which uses the other members.
  std::future<void> writer_;
};

}  // namespace fulltilt
