#include "recipes/assessment/assess.h"

#include "core/files.h"
#include "core/integers.h"
#include "core/stopwatch.h"
#include "fulltilt/pretrained.h"
#include "profile/length_advice.h"
#include "ranks/rank_group.h"
#include "recipes/assessment/baseline.h"
#include "recipes/assessment/mistakes.h"
#include "recipes/run_log.h"
#include "recipes/training_summary.h"
#include "store/run_reports.h"

namespace fulltilt::recipes {
namespace {

/// Says when the assessment must end, for the time limit or because the user has asked. All ranks get one answer.
class Deadline {
 public:
  Deadline(const TrainOptions& options, RankGroup ranks) : options_(options), ranks_(ranks) {}

  bool is_interrupted() const {
    return ranks_.any("interruption of the assessment", options_.interrupted && options_.interrupted());
  }

  bool leaves(double seconds) const {
    constexpr double seconds_for_report = 0.1;
    const std::optional<TimeLimit>& limit = options_.time_limit;
    if (!limit) return true;
    const double used = std::chrono::duration<double>(Clock::now() - limit->start).count();
    return !ranks_.any("time for the assessment", used + seconds + seconds_for_report >= limit->seconds);
  }

  /// Whether a piece of work was short enough to be doubled, with interruptions still prompt.
  bool is_short(double seconds) const { return !ranks_.any("length of the assessment's work", seconds > 0.25); }

 private:
  const TrainOptions& options_;
  RankGroup ranks_;
};

std::vector<int32_t> first_positions(int64_t count) {
  std::vector<int32_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

/// Predicts in pieces and in a random order, so that what there has been time for is a fair sample. Returns false if it
/// was interrupted.
bool add_validation(Outcomes& outcomes, Trainer& trainer, const History& history, const Deadline& deadline) {
  const Dataset& data = outcomes.data();
  const std::vector<int32_t> order = random_positions(data.count(), outcomes.capacity());
  const int64_t batch = std::clamp<int64_t>(history.plan.batch_size, 1, std::ssize(order));
  // The step that predicts has yet to be compiled, and is a small part of those that were.
  double expected_seconds = history.compile_seconds / 4;
  std::span rest(order);
  for (int64_t batches = 2; !rest.empty() && deadline.leaves(expected_seconds);) {
    if (deadline.is_interrupted()) return false;
    const Stopwatch stopwatch;
    const auto piece = rest.first(std::min<size_t>(rest.size(), batches * batch));
    // A short batch would be one more step to compile.
    std::vector<int32_t> padded(piece.begin(), piece.end());
    padded.resize(round_up(std::ssize(piece), batch), piece.back());
    const Array outputs = trainer.predict(part_of(data, padded), {batch}).at(0);
    outcomes.add(piece, without_logits(interpret(trainer.model(), outputs, preprocessing_of(data))),
                 first_positions(std::ssize(piece)));
    const bool has_compiled = rest.size() == order.size();
    rest = rest.subspan(piece.size());
    expected_seconds = has_compiled ? 0 : 2 * stopwatch.seconds();
    if (deadline.is_short(stopwatch.seconds())) batches *= 2;
  }
  return true;
}

/// Adds the folds that there is time for. Returns false if it was interrupted.
bool add_folds(Outcomes& outcomes, const Folds& folds, const std::vector<FoldResult>& results,
               const Deadline& deadline) {
  double expected_seconds = 0;
  for (const FoldResult& result : results) {
    if (deadline.is_interrupted()) return false;
    if (!deadline.leaves(expected_seconds)) break;
    const Stopwatch stopwatch;
    const std::vector<int32_t> held = folds.held_out(result.fold);
    const std::vector<int32_t> rows =
        random_positions(std::ssize(held), ceil_div(outcomes.capacity(), std::ssize(results)));
    outcomes.fit_constants(folds.split(result.fold).train.value());
    outcomes.add(pick(held, rows), {.values = result.predictions, .quantities = result.quantities}, rows);
    expected_seconds = stopwatch.seconds();
  }
  return true;
}

RunScoring run_scoring(const TrainOptions& options, const TrainResult& result) {
  RunScoring run{.metrics = {},
                 .logs = result.runs.mean,
                 .weights_classes = options.balance_classes || !options.class_weight.empty()};
  if (!options.monitor.empty())
    run.metrics.push_back(options.monitor.substr(options.monitor.starts_with("val_") ? 4 : 0));
  for (const Metric& metric : result.model.settings().metrics) run.metrics.push_back(metric.name);
  const History& history = result.runs.histories.back();
  if (!result.has_folds && history.validation && (!history.interrupted || history.kept_epoch))
    run.logs = kept_validation(history).logs;
  return run;
}

std::optional<Assessment> assess_predictions(const TrainOptions& options, Trainer& trainer, const TrainingData& data,
                                             const std::optional<Folds>& folds, const TrainResult& result,
                                             const Deadline& deadline) {
  if (folds ? result.runs.folds.empty() : !data.validation || is_language_model(trainer.model())) return std::nullopt;
  std::optional<Outcomes> outcomes =
      Outcomes::for_model(trainer.model(), folds ? folds->data() : data.validation.value());
  if (!outcomes) return std::nullopt;
  Assessment assessment{folds ? "out-of-fold" : data.validates_on_test ? "test" : "validation"};
  if (folds) {
    if (!add_folds(*outcomes, *folds, result.runs.folds, deadline)) return std::nullopt;
    for (const FoldResult& fold : result.runs.folds) assessment.held_out += fold.validation.examples;
  } else {
    outcomes->fit_constants(data.train);
    if (!add_validation(*outcomes, trainer, result.runs.histories.back(), deadline)) return std::nullopt;
    assessment.held_out = outcomes->data().count();
  }
  if (outcomes->offered() == 0) announce("score", "not assessed, as the time limit leaves no room");
  if (outcomes->count() == 0) return std::nullopt;
  assessment.examples = outcomes->count();
  assessment.held_out -= outcomes->offered() - outcomes->count();
  const RunScoring run = run_scoring(options, result);
  assessment.scores = compared_scores(*outcomes, run);
  if (const std::optional<Advice> advice = advise_on_baseline(*outcomes, run, assessment))
    assessment.advice.push_back(*advice);
  if (!options.out.empty() && !is_follower()) add_mistakes(*outcomes, assessment);
  return assessment;
}

/// A run that was cut short has been told how to go on, and gets none.
std::optional<Advice> length_advice(const TrainOptions& options, const TrainingData& data, const TrainResult& result) {
  if (result.interrupted()) return std::nullopt;
  std::vector<LearningHistory> runs;
  for (const History& history : result.runs.histories) {
    LearningHistory& run =
        runs.emplace_back(LearningHistory{{}, history.kept_epoch, data.length == RunLength::until_converged});
    for (int64_t epoch = 0; epoch < std::ssize(history.epochs); ++epoch) {
      for (const auto& [name, value] : history.epochs[epoch]) run.metrics[name][epoch + 1] = value;
    }
  }
  // More --epochs would not lengthen a run that --steps ends.
  return advise_on_length(runs, !options.steps);
}

/// Without an assessment, that of other folds than those which have now ended must not stay.
void keep_assessment(const std::filesystem::path& run, const std::optional<Assessment>& assessment) {
  if (assessment) {
    write_file(run / assessment_file, assessment_json(*assessment), Durability::cached);
    write_report(run);
  } else if (std::error_code ignored; std::filesystem::remove(run / assessment_file, ignored)) {
    write_report(run);
  }
}

void warn_of_failure(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    warn("the model is trained, but could not be assessed: {}", error.what());
  }
}

}  // namespace

std::optional<Assessment> assess(const TrainOptions& options, Trainer& trainer, const TrainingData& data,
                                 const std::optional<Folds>& folds, TrainResult& result) {
  const RankGroup ranks(has_joined_ranks() && trainer.device().replicas > 1);
  const bool was_asked_to_stop = result.interrupted() && !result.ran_out_of_time();
  std::optional<Assessment> assessment;
  warn_of_failure([&] {
    if (!was_asked_to_stop)
      assessment = assess_predictions(options, trainer, data, folds, result, Deadline(options, ranks));
  });
  std::vector<Advice> advice = assessment ? assessment->advice : std::vector<Advice>();
  if (const std::optional<Advice> length = length_advice(options, data, result)) advice.push_back(*length);
  if (assessment) assessment->advice = advice;
  Profile& profile = latest_profile(result);
  profile.advice = join(profile.advice, advice);
  const bool has_changed_folder = assessment || !result.runs.folds.empty();
  if (!options.out.empty() && !is_follower() && has_changed_folder)
    warn_of_failure([&] { keep_assessment(options.out, assessment); });
  return assessment;
}

}  // namespace fulltilt::recipes
