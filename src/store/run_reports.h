// The files of a run that are there to be looked at: profile.json, assessment.json, trace.json, tensorboard/ and
// report.html.
#pragma once

#include "fulltilt/data_files.h"
#include "profile/event_file.h"
#include "profile/summary_file.h"
#include "profile/timeline.h"

namespace fulltilt {

inline constexpr const char* assessment_file = "assessment.json";
inline constexpr std::array report_names{"profile.json", "trace.json", "report.html", "tensorboard", assessment_file};

/// Whether the loss of this name is computed on standardised targets. One of ratios, such as MAPE, never is.
bool is_loss_standardised(const Preprocessing& preprocessing, std::string_view loss);

void remove_reports(const std::filesystem::path& run);

class RunReports {
 public:
  /// A new run clears the reports. A resumed run keeps them until it has newer ones, except for the assessment,
  /// which is of weights that are about to change.
  RunReports(std::filesystem::path run, const RunSummary& summary);

  /// Losses that come in quick succession are written as their mean.
  void record_steps(int64_t last_step, std::span<const float> losses);
  void record_epoch(const Logs& logs);
  /// Without a profile in the summary, it only writes the report.
  void finish(const RunSummary& summary, const Timeline& timeline);

 private:
  void write_loss();

  std::filesystem::path run_;
  std::optional<EventFile> events_;
  int64_t last_step_;
  double loss_sum_ = 0;
  int64_t loss_count_ = 0;
  Stopwatch since_written_;
};

}  // namespace fulltilt
