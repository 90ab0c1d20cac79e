#include "recipes/fold_folder.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "core/files.h"
#include "core/integers.h"
#include "data/records/records.h"
#include "data/values.h"
#include "formats/csv.h"
#include "formats/fingerprint.h"
#include "formats/json.h"
#include "formats/npy.h"
#include "models/answers.h"
#include "store/run_reports.h"
#include "store/run_settings.h"

namespace fulltilt {
namespace {

namespace fs = std::filesystem;

constexpr const char* report_file = "report.html";

FoldResult read_result(const fs::path& folder, int64_t fold, int64_t examples) {
  const std::string text = read_file(folder / fold_result_file);
  require_readable_file(folder / fold_predictions_file);
  return in_context(folder.string(), [&] {
    FoldResult result{fold, 0, {{}, examples}, read_npy(*open_bytes(folder / fold_predictions_file))};
    if (result.predictions.shape().empty() || result.predictions.shape()[0] != examples)
      fail("{} does not have a row for each of the fold's {} examples", fold_predictions_file, examples);
    result.quantities = read_npy_doubles(*open_bytes(folder / fold_predictions_file));
    const Json json = parse_json(text);
    reading_json([&] {
      result.examples_per_epoch = json.at("examples_per_epoch");
      for (const auto& [name, value] : json.at("validation").items())
        result.validation.logs[name] = value.is_null() ? NAN : value.get<double>();
    });
    return result;
  });
}

std::string scores_csv(const CrossValidation& validation) {
  std::string text = "fold,examples";
  for (const auto& entry : validation.mean) text += "," + csv_text_field(entry.first);
  const auto add_row = [&](const std::string& start, const Logs& logs) {
    text += "\n" + start;
    for (const auto& entry : validation.mean) text += fmt::format(",{:.8g}", logs.at(entry.first));
  };
  for (const FoldResult& result : validation.folds)
    add_row(fmt::format("{},{}", result.fold, result.validation.examples), result.validation.logs);
  add_row("mean,", validation.mean);
  add_row("spread,", validation.spread);
  return text + "\n";
}

/// The predictions of all the folds, in the order of the data, and their positions in it.
std::pair<std::vector<int32_t>, Predictions> merged(const Folds& folds, const std::vector<FoldResult>& results) {
  std::vector<int32_t> positions;
  for (const FoldResult& result : results) positions = join(std::move(positions), folds.held_out(result.fold));
  std::ranges::sort(positions);
  const Array& first = results[0].predictions;
  Predictions all{Array(TensorType{first.dtype(), join({std::ssize(positions)}, example_shape(first))})};
  // A fold that ended in format 1 saved no double-precision quantities.
  if (std::ranges::none_of(results, [](const FoldResult& result) { return result.quantities.empty(); }))
    all.quantities.resize(all.values.size());
  const size_t size = all.values.bytes().size() / positions.size();
  const int64_t width = example_size(first);
  for (const FoldResult& result : results) {
    if (result.predictions.dtype() != first.dtype() || example_shape(result.predictions) != example_shape(first))
      fail("folds {} and {} were trained with models whose outputs differ", results[0].fold, result.fold);
    int64_t row = 0;
    for (const int32_t position : folds.held_out(result.fold)) {
      const int64_t place = std::ranges::lower_bound(positions, position) - positions.begin();
      std::memcpy(&all.values.mutable_bytes()[place * size], &result.predictions.bytes()[row * size], size);
      if (!all.quantities.empty()) std::copy_n(&result.quantities[row * width], width, &all.quantities[place * width]);
      ++row;
    }
  }
  return {positions, all};
}

/// The true labels, as the data spells them.
std::vector<AnswerColumn> truth_columns(const Selection& held) {
  std::vector<AnswerColumn> columns;
  const auto is_list = [&](size_t column) { return held.records->column(column).kind == Column::Kind::list; };
  if (held.records && std::ranges::none_of(held.records->roles.labels, is_list)) {
    for (const size_t column : held.records->roles.labels) {
      const std::string& name = held.records->column(column).name;
      columns.push_back({"", name, [texts = texts_of(held, column)](int64_t example) { return texts[example]; }});
    }
  } else if (!held.targets.empty()) {
    const bool is_scaled = held.target_scaling.has_value();
    Array truth = held.targets[0];
    const int64_t width = example_size(truth);
    for (int64_t i = 0; is_scaled && i < truth.size(); ++i)
      truth.mutable_values<float>()[i] = static_cast<float>(
          (truth.at(i) * held.target_scaling->at(width + (i % width))) + held.target_scaling->at(i % width));
    columns = answer_columns({truth}, false);
  }
  for (AnswerColumn& column : columns) column.heading = columns.size() == 1 ? "target" : "target_" + column.subject;
  return columns;
}

}  // namespace

bool has_fold_ended(const fs::path& run, int64_t fold) {
  const fs::path own = folder_of_fold(run, fold);
  const fs::path path = own / fold_result_file;
  if (!path_exists(path) || !holds_run(run) || !holds_run(own) || !read_run_description(own).has_model) return false;
  const Json division = read_run_description(run).settings.texts;
  const std::string text = read_file(path);
  // The fold's result may be left over from a run that the folder held before.
  return in_context(path.string(),
                    [&] { return reading_json([&] { return parse_json(text).at("division") == division; }); });
}

std::vector<fs::path> models_in(const fs::path& path) {
  const int64_t folds = holds_run(path) ? read_run_description(path).folds : 0;
  if (folds == 0) return {path};
  std::vector<fs::path> ended;
  std::vector<int64_t> others;
  for (int64_t fold = 0; fold < folds; ++fold) {
    if (has_fold_ended(path, fold)) {
      ended.push_back(folder_of_fold(path, fold));
    } else {
      others.push_back(fold);
    }
  }
  if (ended.empty()) fail("no fold of {} has ended; repeat its command with --resume", path.string());
  if (!others.empty())
    warn("{} has no model for fold {}, so the others are averaged", path.string(), fmt::join(others, ", "));
  return ended;
}

FoldFolder::FoldFolder(RunOptions options, const Folds& folds, std::optional<int64_t> only)
    : options_(std::move(options)),
      folds_(folds),
      settings_{{{"data", describe_data(folds.data())},
                 {"folds", fmt::format("{} with checksum {:016x}", folds.count(),
                                       fingerprint(std::as_bytes(std::span(folds.numbers()))))}}} {
  settings_.is_of_format_1 = folds.data().selection()->is_of_format_1;
  const fs::path& folder = options_.folder;
  if (!holds_run(folder)) {
    for (const char* name :
         {fold_scores_file, fold_answers_file, fold_predictions_file, report_file, assessment_file}) {
      if (options_.existing != ExistingRun::overwrite && path_exists(folder / name))
        fail("a run would replace {}; choose another folder, or pass --overwrite", (folder / name).string());
    }
    return;
  }
  if (options_.existing == ExistingRun::overwrite) {
    find_stale_folds(only);
    return;
  }
  const RunDescription old = read_run_description(folder);
  if (old.folds == 0) fail("{} holds a run without folds; choose another folder, or pass --overwrite", folder.string());
  if (options_.existing == ExistingRun::refuse && !only)
    fail("{} already holds a run; pass --resume to go on with it, or --overwrite to replace it", folder.string());
  require_same_settings(folder, settings_);
}

void FoldFolder::find_stale_folds(std::optional<int64_t> only) {
  const fs::path& folder = options_.folder;
  const std::optional<RunDescription> old = readable_run_description(folder);
  // One fold can be replaced beside the others, if the data is divided into the same folds.
  if (old && only && old->settings.texts == settings_.texts) return;
  stale_folds_ = folds_of(folder);
  for (const int64_t fold : stale_folds_) {
    if (!only || fold == only || !holds_run(folder_of_fold(folder, fold))) continue;
    fail(
        "fold {} in {} {} trained on other data or other folds, so fold {} cannot be replaced beside it; choose "
        "another folder, or replace them all by leaving out --fold",
        fold, folder.string(), old ? "was" : "(whose run.json cannot be read) may have been", *only);
  }
}

RunOptions FoldFolder::options_for(int64_t fold) const {
  RunOptions own = options_;
  own.folder = folder_of_fold(options_.folder, fold);
  return own;
}

std::optional<int64_t> FoldFolder::batch_size(std::optional<int64_t> only) const {
  const bool replaces = options_.existing == ExistingRun::overwrite;
  if (!stale_folds_.empty() || (replaces && !only) || !holds_run(options_.folder)) return std::nullopt;
  for (int64_t fold = 0; fold < folds_.count(); ++fold) {
    const fs::path folder = folder_of_fold(options_.folder, fold);
    if ((replaces && fold == only) || !holds_run(folder)) continue;
    if (const std::optional<ExecutionConfig> config = read_run_description(folder).settings.config)
      return config->batch_size;
  }
  return std::nullopt;
}

void FoldFolder::describe() {
  if (std::exchange(is_described_, true)) return;
  if (holds_run(options_.folder) && readable_run_description(options_.folder).value_or(RunDescription{}).folds == 0)
    remove_run(options_.folder);
  write_run_description(options_.folder, {settings_, false, folds_.count()});
}

void FoldFolder::begin(int64_t fold) {
  std::error_code ignored;
  for (const char* name : {fold_result_file, fold_predictions_file})
    fs::remove(folder_of_fold(options_.folder, fold) / name, ignored);
  for (const char* name : {fold_scores_file, fold_answers_file, fold_predictions_file, report_file, assessment_file})
    fs::remove(options_.folder / name, ignored);
  for (const int64_t stale : std::exchange(stale_folds_, {})) {
    if (stale != fold) remove_fold(options_.folder, stale);
  }
  describe();
}

void FoldFolder::record(const FoldResult& result) {
  describe();
  const fs::path folder = folder_of_fold(options_.folder, result.fold);
  save_values(result.predictions, result.quantities, folder / fold_predictions_file);
  const Json json{{"division", settings_.texts},
                  {"examples_per_epoch", result.examples_per_epoch},
                  {"validation", result.validation.logs}};
  write_file(folder / fold_result_file, json_text(json, 2) + "\n");
}

std::vector<FoldResult> FoldFolder::results() const {
  std::vector<FoldResult> results;
  std::map<std::string, std::string> first;
  for (int64_t fold = 0; fold < folds_.count() && stale_folds_.empty(); ++fold) {
    if (!has_fold_ended(options_.folder, fold)) continue;
    const fs::path folder = folder_of_fold(options_.folder, fold);
    results.push_back(read_result(folder, fold, std::ssize(folds_.held_out(fold))));
    for (const auto& [name, text] : read_run_description(folder).settings.texts) {
      const bool is_own = contains(std::array{"data", "validation", "initial_weights", "class_weight"}, name);
      // The patience of this callback follows the size of the fold.
      if (!is_own && text.find("stop_at_convergence") == std::string::npos &&
          first.try_emplace(name, text).first->second != text)
        warn("the {} of fold {} is {}, and that of fold {} is {}", name, fold, text, results[0].fold, first.at(name));
    }
  }
  return results;
}

void FoldFolder::summarize(const CrossValidation& validation, const Model& model) const {
  if (validation.folds.empty()) return;
  write_file(options_.folder / fold_scores_file, scores_csv(validation));
  const auto [positions, all] = merged(folds_, validation.folds);
  const Array& values = all.values;
  if (std::ssize(validation.folds) == folds_.count())
    save_values(values, all.quantities, options_.folder / fold_predictions_file);
  // A mask or an image for each example is not for a spreadsheet.
  if (values.shape().size() > 2) return;
  const Selection held = folds_.data().selection()->subset(positions);
  const Predictions predictions{values, interpret(model, values).meaning, false, Preprocessing(held.encoding),
                                all.quantities};
  std::vector<AnswerColumn> columns = join(truth_columns(held), answer_columns(predictions, false));
  if (predictions.meaning != Predictions::Meaning::values) columns = join(columns, answer_columns(predictions, true));
  const std::vector<std::string> ids = ids_of(dataset_of(held, folds_.data().name()));
  std::string text = "id,fold";
  for (const AnswerColumn& column : columns) text += "," + csv_text_field(column.heading);
  for (int64_t example = 0; example < std::ssize(positions); ++example) {
    text += fmt::format("\n{},{}", csv_text_field(ids[example]), folds_.numbers()[positions[example]]);
    for (const AnswerColumn& column : columns) text += "," + csv_text_field(column.field(example));
  }
  write_file(options_.folder / fold_answers_file, text + "\n");
}

}  // namespace fulltilt
