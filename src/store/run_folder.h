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
  /// Writes the first files. No file of an earlier run changes before this, so a run that fails to start loses nothing.
  void begin(const Model& model, const CompileSettings& compiled, const RunState& run,
             const std::optional<ExecutionConfig>& config);

  void record_steps(int64_t first_step, std::span<const float> losses);
  void record_epoch(const Logs& logs);
  /// Waits for the previous checkpoint, and writes this one on another thread. Older checkpoints are then removed,
  /// except that of `best_step`. A failure to write is thrown by a later call.
  void save(Checkpoint checkpoint, std::optional<int64_t> best_step);
  /// Skips damaged checkpoints with a warning, and throws if all are damaged. See `defer_checkpoint`.
  /// If none that opens is within `most_steps`, it gives the oldest one that does.
  std::optional<Checkpoint> newest_checkpoint(int64_t most_steps = INT64_MAX);
  void finish(const Model& model, std::optional<int64_t> best_step, std::optional<int64_t> kept_epoch);

  /// The longest that a checkpoint has taken to write. Empty until one has been written.
  std::optional<double> longest_write_seconds() const;

 private:
  std::vector<std::filesystem::path> checkpoints() const;
  void find_resume_point();
  void save_model(const Model& model) const;
  void write(const Checkpoint& checkpoint, std::optional<int64_t> best_step);
  void wait_for_writer();

  RunOptions options_;
  RunSettings settings_;
  FolderLock lock_;
  std::optional<Checkpoint> resume_point_;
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
