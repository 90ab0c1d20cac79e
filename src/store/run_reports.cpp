#include "store/run_reports.h"

#include <numeric>

#include "data/records/encoding.h"
#include "profile/trace_file.h"

namespace fulltilt {
namespace {

constexpr const char* summary_file = report_names[0];
constexpr const char* trace_file = report_names[1];
constexpr const char* event_folder = report_names[3];

}  // namespace

bool is_loss_standardised(const Preprocessing& preprocessing, std::string_view loss) {
  return preprocessing && !preprocessing.encoding()->target.scalings.empty() &&
         !loss.starts_with("mean_absolute_percentage_error") && !loss.starts_with("mean_squared_logarithmic_error");
}

void remove_reports(const std::filesystem::path& run) {
  remove_event_files(run / event_folder);
  std::error_code ignored;
  for (const char* name : report_names) std::filesystem::remove(run / name, ignored);
}

RunReports::RunReports(std::filesystem::path run, const RunSummary& summary)
    : run_(std::move(run)), last_step_(summary.progress.steps) {
  std::error_code ignored;
  std::filesystem::remove(run_ / assessment_file, ignored);
  if (last_step_ > 0) return;
  remove_reports(run_);
  write_file(run_ / summary_file, summary_json(summary), Durability::cached);
}

void RunReports::record_steps(int64_t last_step, std::span<const float> losses) {
  constexpr double least_seconds = 0.04;
  const bool is_first = !events_;
  if (is_first) events_.emplace(run_ / event_folder, last_step_ + 1);
  last_step_ = last_step;
  loss_sum_ = std::accumulate(losses.begin(), losses.end(), loss_sum_);
  loss_count_ += std::ssize(losses);
  if (is_first || since_written_.seconds() >= least_seconds) write_loss();
}

void RunReports::write_loss() {
  if (loss_count_ == 0) return;
  events_.value().add(last_step_, {{"step/loss", loss_sum_ / static_cast<double>(loss_count_)}});
  loss_sum_ = 0;
  loss_count_ = 0;
  since_written_ = {};
}

void RunReports::record_epoch(const Logs& logs) {
  write_loss();
  if (!events_) events_.emplace(run_ / event_folder, last_step_ + 1);
  Logs scalars;
  for (const auto& [name, value] : logs) scalars["epoch/" + name] = value;
  events_->add(last_step_, scalars);
}

void RunReports::finish(const RunSummary& summary, const Timeline& timeline) {
  write_loss();
  if (summary.profile) {
    write_file(run_ / summary_file, summary_json(summary), Durability::cached);
    write_file(run_ / trace_file, trace_json(timeline), Durability::cached);
  }
  write_report(run_);
}

}  // namespace fulltilt
