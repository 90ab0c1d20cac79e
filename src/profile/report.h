// A run's report: one page that needs no script, no other file and no network.
#pragma once

#include <map>

#include "profile/curve.h"
#include "profile/summary_file.h"

namespace fulltilt {

struct Figure {
  std::string name;
  Curve epochs{};
  /// In `Report::kept_epoch`. A long curve does not have every point.
  double kept = NAN;
};

/// A whole run's, or one fold's.
struct RunCurves {
  std::optional<int64_t> fold{};
  Curve step_losses{};
  /// In the order of history.csv.
  std::vector<Figure> figures{};
};

/// A row of folds.csv.
struct FoldScores {
  /// Its number, or "mean" or "spread".
  std::string fold;
  double examples = NAN;
  /// One for each of `Report::score_names`.
  std::vector<double> scores{};
};

/// Any part may be missing.
struct Report {
  std::string name;
  bool has_ended = false;
  /// 0 for a run without.
  int64_t folds = 0;
  /// Whose weights the model has, or 0 for the last.
  int64_t kept_epoch = 0;
  std::map<std::string, std::string> settings{};
  std::optional<RunSummary> summary{};
  /// The fold that the settings and the summary are of.
  std::optional<int64_t> described_fold{};
  std::vector<RunCurves> curves{};
  std::vector<std::string> score_names{};
  std::vector<FoldScores> fold_scores{};
  /// What was left out, and why.
  std::vector<std::string> omissions{};
};

std::string report_html(const Report& report);

}  // namespace fulltilt
