// Training one model on each fold in turn.
#include <cmath>

#include "core/check.h"
#include "core/integers.h"
#include "core/stopwatch.h"
#include "data/selection.h"
#include "data/splits.h"
#include "data/time_order.h"
#include "fulltilt/predictions.h"
#include "ranks/rank_group.h"
#include "recipes/fold_folder.h"
#include "recipes/run_log.h"

namespace fulltilt {
namespace {

/// Adds the mean and the standard deviation of each metric that every fold has.
void add_statistics(CrossValidation& validation) {
  if (validation.folds.empty()) return;
  const auto count = static_cast<double>(validation.folds.size());
  for (const auto& entry : validation.folds[0].validation.logs) {
    const std::string& name = entry.first;
    const auto has_it = [&](const FoldResult& result) { return result.validation.logs.contains(name); };
    if (!std::ranges::all_of(validation.folds, has_it)) continue;
    double mean = 0;
    double variance = 0;
    for (const FoldResult& result : validation.folds) mean += result.validation.logs.at(name) / count;
    for (const FoldResult& result : validation.folds)
      variance += std::pow(result.validation.logs.at(name) - mean, 2) / count;
    validation.mean[name] = mean;
    validation.spread[name] = std::sqrt(variance);
  }
}

/// A fold's held-out examples only score it, so a callback that chooses an epoch or a rate gets part of its training
/// data.
std::optional<Splits> hold_out_to_choose_by(const Splits& split, const FitOptions& fit, int64_t fold) {
  const auto chooses = [](const Callback& callback) { return callback.description.find("val_") != std::string::npos; };
  Selection train = *split.train.value().selection();
  if (train.is_of_format_1 || std::ranges::none_of(fit.callbacks, chooses)) return std::nullopt;
  // The preprocessing must not be refitted, since the fold's held-out examples were encoded with it.
  train.is_fitted_here = false;
  return hold_out(dataset_of(train, split.train.value().name()), usual_hold_out(split.train.value()), fold);
}

void announce_periods(int64_t fold, const Splits& split, const std::optional<Splits>& inner) {
  if (!is_in_time_order(split.train.value())) return;
  recipes::announce("time", fmt::format("fold {} trains on {}{}, and validates on {}", fold,
                                        describe_period(inner.value_or(split).train.value()),
                                        inner ? ", chooses by " + describe_period(inner->validation.value()) : "",
                                        describe_period(split.validation.value())));
}

History train_fold(Trainer& trainer, int64_t fold, const Dataset& data, FitOptions fit, FoldFolder* folder) {
  fit.run = folder != nullptr ? std::optional(folder->options_for(fold)) : std::nullopt;
  // `score_fold` evaluates and predicts.
  if (fit.time_limit) fit.time_limit->later_passes += 2;
  bool has_begun = false;
  const auto begin = [&] {
    if (folder != nullptr && !std::exchange(has_begun, true)) folder->begin(fold);
  };
  // `keeps_weights` makes the plan count the copy of the initial weights, which each fold starts from.
  fit.callbacks.push_back({.on_execution_end = [&](const Training& /*training*/) { begin(); }, .keeps_weights = true});
  return trainer.fit(data, fit);
}

/// Times what a fold costs besides its steps: its set-up, and then its last validation, saving and scoring.
class FoldOverhead {
 public:
  Callback watcher() {
    return {.on_execution_end = [this](const Training& /*training*/) {
      last_execution_ = stopwatch_.seconds();
      first_execution_ = first_execution_.value_or(last_execution_);
    }};
  }

  /// Whether the limit leaves less time than that for another fold. A fold that took no step tells nothing.
  bool leaves_no_room(const std::optional<TimeLimit>& limit, double compile_seconds) const {
    if (!limit || !first_execution_) return false;
    const double overhead = std::max(*first_execution_ - compile_seconds, 0.0) + stopwatch_.seconds() - last_execution_;
    return std::chrono::duration<double>(Clock::now() - limit->start).count() + (2 * overhead) >= limit->seconds;
  }

 private:
  Stopwatch stopwatch_;
  std::optional<double> first_execution_;
  double last_execution_ = 0;
};

/// Stands for a fold that there was no time to begin.
History unbegun_after(const History& last) {
  History history;
  history.steps_per_execution = last.steps_per_execution;
  history.plan = last.plan;
  history.interrupted = history.ran_out_of_time = true;
  return history;
}

FoldResult score_fold(Trainer& trainer, int64_t fold, const Splits& split, const FitOptions& fit) {
  const Dataset& held = split.validation.value();
  const PassOptions pass{fit.validation_options.batch_size ? fit.validation_options.batch_size : fit.batch_size};
  const Evaluation evaluation = trainer.evaluate(held, pass);
  const Predictions predictions = interpret(trainer.model(), trainer.predict(held, pass)[0], preprocessing_of(held));
  return {fold, split.train.value().count(), evaluation, without_logits(predictions).values, predictions.quantities};
}

/// Adds the folds that ended earlier and the statistics, and writes the files that cover all folds.
void conclude(CrossValidation& validation, const std::optional<FoldFolder>& folder,
              const CrossValidationOptions& options, const Model& model) {
  if (folder) validation.folds = folder->results();
  add_statistics(validation);
  if (!folder) return;
  folder->summarize(validation, model);
  if (readable_run_description(options.run.value().folder)) write_report(options.run.value().folder);
}

}  // namespace

CrossValidation cross_validate(Trainer& trainer, const Folds& folds, const CrossValidationOptions& options) {
  const RankGroup ranks(has_joined_ranks() && trainer.device().replicas > 1);
  if (ranks.has_others() && options.run)
    fail("folds cannot be kept in a run folder under mpirun; without mpirun, train one on each host by --fold K");
  Model model = trainer.model();
  std::map<std::string, Array> initial;
  for (const WeightInfo& weight : model.weights()) initial[weight.name] = model.weight(weight.name);
  std::optional<FoldFolder> folder;
  if (options.run) folder.emplace(*options.run, folds, options.fold);

  CrossValidation validation;
  std::optional<int64_t> chosen_size;
  const std::vector<int64_t> numbers = options.fold ? std::vector{*options.fold} : axis_range(folds.count());
  for (const int64_t fold : numbers) {
    FoldOverhead overhead;
    const Splits split = folds.split(fold);
    for (const auto& [name, value] : initial) model.set_weight(name, value);
    trainer.restart();
    FitOptions fit = options.fit ? options.fit(fold, split) : FitOptions{};
    const std::optional<Splits> inner = hold_out_to_choose_by(split, fit, fold);
    if (inner) fit = options.fit(fold, *inner);
    announce_periods(fold, split, inner);
    const Dataset train = inner.value_or(split).train.value();
    fit.validation = inner.value_or(split).validation;
    // Scores compare only if every fold has the same batch.
    const bool is_automatic = fit.batch_size == automatic;
    if (is_automatic && !chosen_size && folder) chosen_size = folder->batch_size(options.fold);
    if (is_automatic) fit.batch_size = chosen_size.value_or(automatic);
    fit.callbacks.push_back(overhead.watcher());
    validation.histories.push_back(train_fold(trainer, fold, train, fit, folder ? &*folder : nullptr));
    if (validation.histories.back().interrupted) break;
    if (is_automatic) fit.batch_size = chosen_size = validation.histories.back().plan.batch_size;
    validation.folds.push_back(score_fold(trainer, fold, {train, split.validation}, fit));
    if (folder) folder->record(validation.folds.back());
    const History& last = validation.histories.back();
    if (fold != numbers.back() &&
        ranks.any("time for a fold", overhead.leaves_no_room(fit.time_limit, last.compile_seconds))) {
      validation.histories.push_back(unbegun_after(last));
      break;
    }
  }
  conclude(validation, folder, options, model);
  return validation;
}

}  // namespace fulltilt
