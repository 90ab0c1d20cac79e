// The folder that holds a run: run.json, checkpoints/, history.csv, steps.csv and model.keras.
#pragma once

#include "core/files.h"
#include "train/checkpoint.h"

namespace fulltilt {

/// As text, by name. A run can be resumed only with the same ones.
using RunSettings = std::map<std::string, std::string>;

class RunFolder {
 public:
  /// Throws if the folder holds a run that may not be, or cannot be, resumed or replaced, or is in use.
  RunFolder(RunOptions options, RunSettings settings);

  /// The newest checkpoint that opens, if the run is being resumed.
  const std::optional<Checkpoint>& resume_point() const { return resume_point_; }
  /// Nothing of an earlier run is changed before this, so a run that fails to start loses nothing.
  void begin(const RunState& run);

  void record_steps(int64_t first_step, std::span<const float> losses);
  void record_epochs(const std::vector<Logs>& epochs) const;
  void save(const Checkpoint& checkpoint);
  /// Passes over damaged ones, with a warning. Throws if all are.
  std::optional<Checkpoint> newest_checkpoint() const;
  void finish(const Model& model) const;

 private:
  /// Oldest first.
  std::vector<std::filesystem::path> checkpoints() const;
  void find_resume_point();
  void write_description(bool has_model) const;

  RunOptions options_;
  RunSettings settings_;
  FolderLock lock_;
  std::optional<Checkpoint> resume_point_;
  std::optional<AppendedFile> steps_;
};

}  // namespace fulltilt
