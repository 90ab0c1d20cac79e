// The folder of a run of folds: a run for each, their scores, and the out-of-fold predictions.
#pragma once

#include "fulltilt/folds.h"
#include "store/run_folder.h"

namespace fulltilt {

bool has_fold_ended(const std::filesystem::path& run, int64_t fold);
/// For a run of folds, the folders of those that have ended, with a warning of any others. Otherwise `path` itself.
std::vector<std::filesystem::path> models_in(const std::filesystem::path& path);

/// Several processes may use one folder at the same time, each for its own fold.
class FoldFolder {
 public:
  /// Throws if the folder holds a run that may not be added to or replaced. `only` is the one fold that will be run.
  FoldFolder(RunOptions options, const Folds& folds, std::optional<int64_t> only);

  RunOptions options_for(int64_t fold) const;
  /// The batch size of the first fold that has begun and is not about to be replaced.
  std::optional<int64_t> batch_size(std::optional<int64_t> only) const;
  /// Called once a fold has taken a step. No file of an earlier run is changed before this call.
  void begin(int64_t fold);
  void record(const FoldResult& result);
  /// The results of the folds that have ended.
  std::vector<FoldResult> results() const;
  /// Writes folds.csv, oof.csv, and once every fold has ended, oof.npy.
  void summarize(const CrossValidation& validation, const Model& model) const;

 private:
  void find_stale_folds(std::optional<int64_t> only);
  void describe();

  RunOptions options_;
  const Folds& folds_;
  RunSettings settings_;
  /// The folds that are to be removed, of a run that is being replaced.
  std::vector<int64_t> stale_folds_;
  bool is_described_ = false;
};

}  // namespace fulltilt
