// Cross-validation: dividing data into folds, and training on each.
#pragma once

#include "fulltilt/trainer.h"

namespace fulltilt {

#pragma GCC visibility push(default)

/// A stratified division of a data set into folds. Each group and each set of identical examples lies in one fold, and
/// each augmented copy in its original's fold. With `DataOptions::time` the folds are successive periods. Cheap to
/// copy.
class Folds {
 public:
  /// Data that has a fold column keeps those folds, and `count` may then be `automatic`.
  Folds(const Dataset& data, int64_t count, uint64_t seed = 0);

  int64_t count() const { return count_; }
  const Dataset& data() const { return data_; }
  /// The fold of each example. One in fold -1, by a fold column or as the earliest in time, is never held out.
  const std::vector<int32_t>& numbers() const { return numbers_; }
  /// The positions of the fold's examples, without any augmented copies.
  std::vector<int32_t> held_out(int64_t fold) const;
  /// Validates on `held_out(fold)` and trains on the other folds, or the earlier ones. Preprocessing is fitted to
  /// those.
  Splits split(int64_t fold) const;

 private:
  Dataset data_;
  int64_t count_;
  std::vector<int32_t> numbers_;
  std::vector<bool> is_copy_;
  /// The first example that each one is identical to. Empty unless the data's own folds may separate such examples.
  std::vector<int32_t> duplicate_of_;
};

struct FoldResult {
  int64_t fold = 0;
  int64_t examples_per_epoch = 0;
  /// The score of the fold's final weights on its held-out examples.
  Evaluation validation;
  /// A row for each example of `Folds::held_out`: probabilities, or values in their original units.
  Array predictions;
  /// See `Predictions::quantities`.
  std::vector<double> quantities{};
};

struct CrossValidation {
  /// The history of each fold that this call trained. The last may have been interrupted.
  std::vector<History> histories;
  /// The result of each fold that has ended, in this call or earlier in the same folder.
  std::vector<FoldResult> folds;
  /// The mean and the standard deviation of each metric over `folds`.
  Logs mean;
  Logs spread;
};

struct CrossValidationOptions {
  /// The only fold to train. By default every fold is trained.
  std::optional<int64_t> fold{};
  /// Each fold is a run in a folder under this one, which also gets the scores and the out-of-fold predictions.
  std::optional<RunOptions> run{};
  /// How to fit a fold; `validation` and `run` are then filled in. The model has its initial weights during the call.
  /// If a callback monitors a validation metric, `fit` is called again with a hold-out of the fold's training data.
  std::function<FitOptions(int64_t fold, const Splits& split)> fit{};
};

/// Each fold starts from the weights that the model has now, and from a fresh optimizer. They share their programs.
CrossValidation cross_validate(Trainer& trainer, const Folds& folds, const CrossValidationOptions& options = {});

#pragma GCC visibility pop

}  // namespace fulltilt
