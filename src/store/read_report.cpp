// Reading a run's folder for its report.
#include <algorithm>
#include <charconv>
#include <set>

#include "core/check.h"
#include "formats/csv_reader.h"
#include "profile/report.h"
#include "store/run_folder.h"
#include "store/run_reports.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;
using Fields = std::span<const std::string_view>;

constexpr size_t most_metrics = 100;
constexpr size_t most_folds_drawn = 16;

/// A spreadsheet may have changed the decimal mark. Fulltilt groups no digits, so the last mark is the decimal one.
double number_in(std::string_view field) {
  const size_t mark = field.find_last_of(".,");
  return parse_number(field, mark == std::string_view::npos ? '.' : field[mark]).value_or(NAN);
}

/// Reads a whole number, so "1,234" and "1.234" are both over a thousand.
double count_in(std::string_view field) {
  if (field.find_first_of(".,") == std::string_view::npos) return parse_number(field, '.').value_or(NAN);
  return std::fmax(parse_number(field, '.').value_or(NAN), parse_number(field, ',').value_or(NAN));
}

size_t column_named(const CsvHeader& header, std::string_view name, const fs::path& path) {
  const auto found = std::ranges::find(header.names, name);
  if (found == header.names.end()) fail("{} has no column '{}'", path.string(), name);
  return found - header.names.begin();
}

/// The heading without the apostrophe that keeps a spreadsheet from taking it for a formula.
std::string metric_name(const std::string& heading) {
  return heading.substr(heading.starts_with('\'') && heading.find_first_of("=+-@\t\r", 1) == 1 ? 1 : 0);
}

bool ends_within_line(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  char last = '\n';
  if (!error && size > 0) read_file_part(path, size - 1, {&last, 1});
  return last != '\n' && last != '\r';
}

void read_steps(const fs::path& path, bool has_ended, Curve& losses) {
  const bool is_cut = !has_ended && ends_within_line(path);
  size_t step = 0;
  size_t loss = 0;
  // A row is held back until the next is seen, since a number that is cut short is still a number.
  double held_step = NAN;
  double held_loss = NAN;
  const auto on_header = [&](const CsvHeader& header) {
    step = column_named(header, "step", path);
    loss = column_named(header, "loss", path);
  };
  const auto on_row = [&](Fields fields, int64_t /*line*/) {
    losses.add(held_step, held_loss);
    held_step = count_in(fields[step]);
    held_loss = number_in(fields[loss]);
  };
  try {
    read_csv(path, {}, on_header, on_row);
    if (!is_cut) losses.add(held_step, held_loss);
  } catch (const Error&) {
    losses.add(held_step, held_loss);
    if (!is_cut) throw;
  }
}

class FolderReader {
 public:
  explicit FolderReader(fs::path run) : run_(std::move(run)) {}

  Report read() && {
    const RunDescription description = read_run_description(run_);
    const fs::path whole = fs::absolute(run_).lexically_normal();
    report_.name = (whole.has_filename() ? whole : whole.parent_path()).filename().string();
    report_.folds = description.folds;
    report_.kept_epoch = description.kept_epoch;
    report_.settings = description.settings.texts;
    if (description.folds == 0) {
      report_.has_ended = description.has_model;
      report_.summary = read_summary(run_);
      read_curves(run_, description, std::nullopt);
    } else {
      read_if_there(run_ / fold_scores_file, [&](const fs::path& path) { read_scores(path); });
      read_folds();
    }
    if (description.has_model || !report_.fold_scores.empty()) read_assessment();
    return std::move(report_);
  }

 private:
  /// A damaged file costs the report a part, and never a run its end. What was read before the damage stays.
  void read_if_there(const fs::path& path, const std::function<void(const fs::path&)>& read_it) {
    if (std::error_code ignored; !fs::exists(path, ignored) || fs::file_size(path, ignored) == 0) return;
    try {
      read_it(path);
    } catch (const Error& error) {
      warn("the report leaves out what it cannot read: {}", error.what());
      // The report may be shared, so it does not say where the folder lay.
      std::string reason = error.what();
      if (const size_t at = reason.find(path.string()); at != std::string::npos)
        reason.replace(at, path.string().size(), path.lexically_relative(run_).string());
      report_.omissions.push_back("What cannot be read is left out: " + reason);
    }
  }

  std::optional<RunSummary> read_summary(const fs::path& folder) {
    std::optional<RunSummary> summary;
    read_if_there(folder / "profile.json", [&](const fs::path& path) {
      const std::string text = read_file(path);
      summary = in_context(path.string(), [&] { return parse_summary(text); });
    });
    return summary;
  }

  void read_assessment() {
    read_if_there(run_ / assessment_file, [&](const fs::path& path) {
      const std::string text = read_file(path);
      report_.assessment = in_context(path.string(), [&] { return parse_assessment(text); });
    });
  }

  /// The named columns, except the two keys that identify a row.
  std::vector<size_t> metric_columns(const CsvHeader& header, size_t key, size_t other_key) {
    std::vector<size_t> columns;
    for (size_t i = 0; i < header.names.size(); ++i) {
      if (i != key && i != other_key && !header.names[i].empty()) columns.push_back(i);
    }
    if (columns.size() > most_metrics) {
      const std::string omission = fmt::format("Only the first {} metrics are shown.", most_metrics);
      if (std::ranges::count(report_.omissions, omission) == 0) report_.omissions.push_back(omission);
      columns.resize(most_metrics);
    }
    return columns;
  }

  void read_history(const fs::path& path, std::vector<MetricCurve>& metrics) {
    size_t epoch = 0;
    std::vector<size_t> columns;
    const auto on_header = [&](const CsvHeader& header) {
      epoch = column_named(header, "epoch", path);
      columns = metric_columns(header, epoch, epoch);
      for (const size_t column : columns) metrics.push_back({metric_name(header.names[column])});
    };
    read_csv(path, {}, on_header, [&](Fields fields, int64_t /*line*/) {
      const double number = count_in(fields[epoch]);
      for (size_t i = 0; i < columns.size(); ++i) {
        if (fields[columns[i]].empty()) continue;
        const double value = number_in(fields[columns[i]]);
        metrics[i].epochs.add(number, value);
        if (report_.kept_epoch && number == static_cast<double>(*report_.kept_epoch)) metrics[i].kept = value;
      }
    });
  }

  void read_curves(const fs::path& folder, const RunDescription& description, std::optional<int64_t> fold) {
    RunCurves& curves = report_.curves.emplace_back(RunCurves{.fold = fold, .kept_epoch = description.kept_epoch});
    const RunSettings& settings = description.settings;
    if (settings.texts.contains("loss"))
      report_.is_loss_standardised = is_loss_standardised(settings.preprocessing, settings.texts.at("loss"));
    read_if_there(folder / "steps.csv",
                  [&](const fs::path& path) { read_steps(path, description.has_model, curves.step_losses); });
    read_if_there(folder / "history.csv", [&](const fs::path& path) { read_history(path, curves.metrics); });
  }

  void read_scores(const fs::path& path) {
    size_t fold = 0;
    size_t examples = 0;
    std::vector<size_t> columns;
    const auto on_header = [&](const CsvHeader& header) {
      fold = column_named(header, "fold", path);
      examples = column_named(header, "examples", path);
      columns = metric_columns(header, fold, examples);
      for (const size_t column : columns) report_.score_names.push_back(metric_name(header.names[column]));
    };
    read_csv(path, {}, on_header, [&](Fields fields, int64_t /*line*/) {
      FoldScores row{std::string(fields[fold]), count_in(fields[examples])};
      for (const size_t column : columns) row.scores.push_back(number_in(fields[column]));
      report_.fold_scores.push_back(std::move(row));
    });
  }

  /// Lists the folds from the folders that are there, since run.json may claim any number.
  std::set<int64_t> started_folds() const {
    constexpr std::string_view prefix = "fold-";
    std::set<int64_t> folds;
    std::error_code ignored;
    for (const fs::directory_entry& entry : fs::directory_iterator(run_, ignored)) {
      const std::string name = entry.path().filename().string();
      int64_t fold = -1;
      if (name.starts_with(prefix)) std::from_chars(name.data() + prefix.size(), name.data() + name.size(), fold);
      if (fold >= 0 && fold < report_.folds && name == fmt::format("{}{}", prefix, fold)) folds.insert(fold);
    }
    return folds;
  }

  /// The settings, time and memory are those of the first fold that has the most to show.
  void read_fold(int64_t fold) {
    const fs::path folder = folder_of_fold(run_, fold);
    RunDescription description;
    read_if_there(folder / "run.json", [&](const fs::path& /*path*/) { description = read_run_description(folder); });
    read_curves(folder, description, fold);
    if (report_.summary && report_.summary->profile) return;
    std::optional<RunSummary> summary = read_summary(folder);
    const bool shows_more = summary && (summary->profile || !report_.summary);
    if (report_.described_fold && !shows_more) return;
    report_.described_fold = fold;
    report_.summary = std::move(summary);
    for (const auto& [name, text] : description.settings.texts) report_.settings[name] = text;
  }

  void read_folds() {
    const std::set<int64_t> folds = started_folds();
    for (const int64_t fold : folds) {
      if (report_.curves.size() < most_folds_drawn) read_fold(fold);
    }
    if (folds.size() > most_folds_drawn)
      report_.omissions.push_back(fmt::format("Only the first {} folds are drawn.", most_folds_drawn));
    const auto is_of_one = [](const FoldScores& row) { return !std::isnan(count_in(row.fold)); };
    report_.has_ended = std::ranges::count_if(report_.fold_scores, is_of_one) >= report_.folds;
  }

  fs::path run_;
  Report report_;
};

}  // namespace

fs::path write_report(const fs::path& run) {
  if (std::error_code ignored; !fs::is_directory(run, ignored))
    fail("{} is not a folder; name the one that a run was trained into, with --out", run.string());
  if (!holds_run(run)) {
    fail("{} is a folder with no run.json, so it is not a run; name the one that a run was trained into, with --out",
         run.string());
  }
  fs::path path = run / "report.html";
  write_file(path, report_html(FolderReader(run).read()), Durability::cached);
  return path;
}

}  // namespace fulltilt
