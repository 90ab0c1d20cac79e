// A run's report: one page that needs no script, no other file and no network.
#pragma once

#include <map>

#include "profile/assessment.h"
#include "profile/curve.h"
#include "profile/summary_file.h"

namespace fulltilt {

struct MetricCurve {
  std::string name;
  Curve epochs{};
  /// The metric's value in `Report::kept_epoch`. It is stored apart, because a long curve does not keep every point.
  double kept = NAN;
};

/// The learning curves of a whole run, or of one fold.
struct RunCurves {
  std::optional<int64_t> fold{};
  Curve step_losses{};
  /// The per-epoch metrics, in the order of the columns of history.csv.
  std::vector<MetricCurve> metrics{};
  /// See `Report::kept_epoch`.
  std::optional<int64_t> kept_epoch{};
};

/// A row of folds.csv.
struct FoldScores {
  /// The fold's number, or "mean" or "spread".
  std::string fold;
  double examples = NAN;
  /// One for each of `Report::score_names`.
  std::vector<double> scores{};
};

/// Everything that a report shows. Any part may be missing.
struct Report {
  std::string name;
  bool has_ended = false;
  /// The number of folds, or 0 without cross-validation.
  int64_t folds = 0;
  /// The epoch whose weights the model kept, if they were chosen. It is 0 for those that training began with.
  std::optional<int64_t> kept_epoch{};
  std::map<std::string, std::string> settings{};
  std::optional<RunSummary> summary{};
  /// The fold that `settings` and `summary` describe.
  std::optional<int64_t> described_fold{};
  std::vector<RunCurves> curves{};
  std::vector<std::string> score_names{};
  std::vector<FoldScores> fold_scores{};
  /// Only `train_on_files` makes one, and only if it has validation data.
  std::optional<Assessment> assessment{};
  bool is_loss_standardised = false;
  /// Notices that say what was left out of the report, and why.
  std::vector<std::string> omissions{};
};

std::string report_html(const Report& report);

}  // namespace fulltilt
