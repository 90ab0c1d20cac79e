#include "recipes/training_data.h"

#include <unordered_set>

#include "data/input_files.h"
#include "data/records/records.h"
#include "data/splits.h"
#include "data/time_order.h"
#include "fulltilt/pretrained.h"
#include "recipes/backbone.h"
#include "recipes/job_inputs.h"
#include "recipes/run_log.h"
#include "store/run_description.h"
#include "store/run_layout.h"
#include "store/run_settings.h"

namespace fulltilt::recipes {
namespace {

/// A model from a run keeps that run's preprocessing. With a new head it keeps only the preprocessing of its inputs.
Preprocessing earlier_preprocessing(const TrainOptions& options, const std::optional<Model>& stored) {
  const std::filesystem::path path = options.model;
  std::error_code ignored;
  if (!stored || !(exists(path / "run.json", ignored) || is_regular_file(path, ignored))) return {};
  if (!options.new_head) return load_preprocessing(path);
  if (is_language_model(*stored)) return {};
  return options.data_options.image_size ? Preprocessing() : load_preprocessing(path).without_targets();
}

/// Whether a validation metric will choose an epoch or a learning rate.
bool needs_hold_out(const TrainOptions& options, RunLength length, bool has_test) {
  if (!options.monitor.empty()) return options.monitor.starts_with("val_");
  return length == RunLength::until_converged || options.early_stop || (options.reduce_lr && has_test);
}

/// Whether a hold-out of these examples could tell when training stops improving, and is worth the examples. A
/// pretrained model gains more from the last fifth of a few hundred than from stopping at its best epoch.
bool can_spare_hold_out(const Dataset& train, const TrainOptions& options) {
  const bool is_watched = options.early_stop || options.reduce_lr || !options.monitor.empty();
  const int64_t fewest_examples = is_builtin(options.model) || is_watched ? 30 : 2000;
  return train.count() >= fewest_examples && can_hold_out(train, usual_hold_out(train), options.trainer.seed);
}

/// Each fold takes a hold-out from its own training part, as in `cross_validate`. That may have too few groups for one
/// where the whole data has enough.
bool folds_can_spare_hold_outs(const Dataset& train, const TrainOptions& options) {
  if (!can_spare_hold_out(train, options)) return false;
  if (!train.selection() || is_in_time_order(train)) return true;
  constexpr size_t many_groups = 100;
  Selection whole = *train.selection();
  const std::vector<uint64_t> groups = split_keys_of(whole).groups;
  if (groups.empty() || std::unordered_set(groups.begin(), groups.end()).size() >= many_groups) return true;
  // Only the rows matter here, so the preprocessing is not refitted for each fold.
  whole.is_fitted_here = false;
  const Folds folds(dataset_of(std::move(whole), train.name()), options.folds.value_or(automatic),
                    options.trainer.seed);
  for (int64_t fold = 0; fold < folds.count(); ++fold) {
    const Dataset part = folds.split(fold).train.value();
    if (!can_hold_out(part, usual_hold_out(part), fold)) return false;
  }
  return true;
}

TrainingData holding_out(const Dataset& data, double fraction, const TrainOptions& options) {
  const Splits parts = hold_out(data, fraction, options.trainer.seed);
  return {.train = parts.train.value(), .validation = parts.validation, .has_hold_out = true};
}

TrainingData validating_on(const DataFiles& files, Split split, const Dataset& train) {
  const Splits parts = without_copies(train, files.open(split, Purpose::evaluation, preprocessing_of(train)));
  return {parts.train.value(), parts.validation};
}

TrainingData with_other_validation(const TrainOptions& options, const Dataset& train, const ModelNeeds& needs) {
  const DataFiles files = find_data(options.validation, options.data_options, needs);
  for (const Split split : {Split::validation, Split::test, Split::train}) {
    if (files.has_targets(split, preprocessing_of(train))) return validating_on(files, split, train);
  }
  fail("{} has no targets to validate against", source_name(options.validation));
}

TrainingData with_own_validation(const TrainOptions& options, const DataFiles& files, const Dataset& train,
                                 RunLength& length) {
  if (files.has_targets(Split::validation, preprocessing_of(train)))
    return validating_on(files, Split::validation, train);
  if (files.has(Split::validation))
    warn("the validation split has no labels like those of training, so it is not used");
  const bool has_test = files.has_targets(Split::test, preprocessing_of(train));
  TrainingData data = has_test ? validating_on(files, Split::test, train) : TrainingData{train, std::nullopt};
  // A run of format 1 chose its best epoch by the test split, and must go on as it began.
  if (options.data_options.resumed) return data;
  data.validates_on_test = has_test;
  if (length == RunLength::until_converged && !can_spare_hold_out(data.train, options)) length = RunLength::usual;
  if (!needs_hold_out(options, length, has_test)) return data;
  const double fraction = usual_hold_out(train);
  announce("hold out", fmt::format("{:.0f}% of the training data, to choose by{}; see --validation", 100 * fraction,
                                   has_test ? ", as the test split must decide nothing" : ""));
  return holding_out(data.train, fraction, options);
}

/// It changes `length` if that depends on a hold-out which the data is too small for.
TrainingData with_validation(const TrainOptions& options, const DataFiles& files, const Dataset& train,
                             const ModelNeeds& needs, RunLength& length) {
  const bool has_folds = options.folds || options.fold;
  if (has_folds && length == RunLength::until_converged && !folds_can_spare_hold_outs(train, options))
    length = RunLength::usual;
  if (has_folds || options.no_validation) return {train, std::nullopt};
  if (options.validation_fraction) return holding_out(train, *options.validation_fraction, options);
  return options.validation.empty() ? with_own_validation(options, files, train, length)
                                    : with_other_validation(options, train, needs);
}

void announce_periods(const TrainingData& data) {
  if (!is_in_time_order(data.train)) return;
  const bool is_known = data.validation && is_in_time_order(*data.validation);
  announce("time", "trains on " + describe_period(data.train) +
                       (is_known ? ", and validates on " + describe_period(*data.validation) : ""));
}

/// A run folder does not say which examples it was trained on, only which it was validated on.
void warn_of_earlier_training(const TrainOptions& options, const TrainingData& data) {
  if (is_builtin(options.model) || !(data.has_hold_out || options.folds || options.fold)) return;
  std::optional<RunDescription> earlier = readable_run_description(run_folder_of(options.model));
  if (!earlier || (data.validation && earlier->settings.texts["validation"] == describe_data(*data.validation))) return;
  warn(
      "{} has been trained already. If that was on any of the examples that are now held out, their scores flatter it; "
      "pass --validation with other data, or continue that run with --resume",
      options.model);
}

}  // namespace

TrainingData open_training_data(const TrainOptions& options, const std::optional<Model>& stored,
                                const ModelNeeds& needs) {
  TrainOptions reading = options;
  std::optional<Format1Run>& resumed = reading.data_options.resumed;
  if (!options.out.empty() && (options.existing == ExistingRun::resume || options.fold))
    resumed = format_1_run(options.out);
  if (resumed) announce("format", "the data is read and split as when the run began, in format 1");
  const Preprocessing earlier = earlier_preprocessing(options, stored);
  const DataFiles files = find_data(options.data, reading.data_options, needs);
  RunLength length = run_length(reading, stored);
  for (const char* name : {"history.csv", "steps.csv", "folds.csv", "oof.csv", "oof.npy"}) {
    if (!options.out.empty()) require_apart(files, options.out / name);
  }
  TrainingData data =
      with_validation(reading, files, training_split(files, options.data, options.preview, earlier), needs, length);
  if (!options.folds && !options.fold) announce_periods(data);
  warn_of_earlier_training(options, data);
  if (trains_language(options, stored)) {
    data.train = packed_rows(data.train, "learns");
    if (data.validation) data.validation = packed_rows(*data.validation, "scores");
  }
  data.length = length;
  data.resumes_format_1 = resumed.has_value();
  return data;
}

}  // namespace fulltilt::recipes
