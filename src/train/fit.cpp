#include "train/fit.h"

#include "core/check.h"
#include "fulltilt/pretrained.h"
#include "train/fit_loop.h"
#include "train/fit_options.h"
#include "train/head_fit.h"
#include "train/pass.h"

namespace fulltilt {
namespace {

constexpr const char* head_score_key = "fitted head";

/// What every rank must have alike in order to train together.
std::map<std::string, std::string> shared_settings(TrainerParts& parts, const Dataset& data, const FitOptions& options,
                                                   std::optional<int64_t> batch_size) {
  // An exported model's rates are variables like any other.
  const double rate = parts.config().is_exported() ? 0 : parts.learning_rate().get();
  std::map<std::string, std::string> facts = training_settings(parts.config(), data, options, batch_size, rate);
  facts["length"] = fmt::format("{} {}", options.epochs.value_or(0), options.steps.value_or(0));
  facts["run folder"] = options.run ? "some" : "none";
  // One rank may well be the only one to save the model or to stop the run.
  facts.erase("callbacks");
  return facts;
}

void begin_or_resume(TrainerParts& parts, const Dataset& data, const LoopCollaborators& loop) {
  const std::optional<Checkpoint> checkpoint = loop.recorder.open(data);
  if (checkpoint) loop.run.resume(checkpoint->run);
  loop.run.begin(loop.runners.training().steps_per_epoch());
  if (checkpoint) {
    loop.guard.keep_state_before_resuming();
    loop.recorder.load(*checkpoint);
  } else if (!parts.config().is_exported()) {
    parts.learning_rate().require_live_schedule();
  }
}

/// This comes after the run's settings have been taken, so that they hold the checksum of the random head, which is the
/// same on every device. A run that resumes has its head from the checkpoint. Returns false if it was interrupted.
bool prepare_head(TrainerParts& parts, const Dataset& data, const LoopCollaborators& loop, const FitOptions& options) {
  if (loop.run.progress().steps > 0 || !has_random_head(loop.run.model())) return true;
  if (!fit_head(parts, data, options, loop.runners.batch_size())) return false;
  if (!options.until_stopped || loop.runners.validation() == nullptr) return true;
  // The callback that keeps the best weights finds this score in the logs as training begins, for the epochs to beat.
  const Evaluation score = evaluate_pass(*loop.runners.validation(), {});
  loop.run.add_validation(score);
  loop.run.state(head_score_key).numbers = score.logs;
  return true;
}

/// The result after the last epoch, or that of the fitted head if its weights were kept.
std::optional<Evaluation> last_validation(RunProgress& run) {
  std::optional<Evaluation> validation = run.current().validation;
  if (validation && run.kept_epoch() == 0 && run.current().callbacks.contains(head_score_key))
    validation->logs = run.state(head_score_key).numbers;
  return validation;
}

LoopEnd train_and_record(const LoopCollaborators& loop, const FitOptions& options, bool is_interrupted) {
  loop.callbacks.notify_untimed(&Callback::on_train_begin);
  if (is_interrupted) {
    loop.recorder.note_interruption();
    return LoopEnd::interrupted;
  }
  loop.guard.keep_initial_state();
  loop.runners.training().observe_speculations(
      [&guard = loop.guard](std::span<const StateArgument> intact) { guard.keep_state_behind_speculation(intact); });
  try {
    return run_fit_loop(loop, options);
  } catch (...) {
    loop.recorder.record_failure();
    throw;
  }
}

Profile finish_run(const LoopCollaborators& loop) {
  const Progress& start = loop.run.at_start().progress;
  const Progress& end = loop.run.progress();
  // A folder with a model and no checkpoint could not be resumed.
  if (end.steps == 0) loop.guard.save_good_checkpoint();
  loop.guard.check_end_of_run();
  Profile profile = loop.profiler.profile(loop.runners.planned().value_or(PlannedRun{}), start, end);
  loop.callbacks.notify(&Callback::on_train_end);
  loop.recorder.gather_state();
  if (loop.recorder.writes()) loop.recorder.finish(end.steps > start.steps ? std::optional(profile) : std::nullopt);
  // mpirun ends the job as soon as an interrupted rank exits, so none may before the run is written.
  loop.ranks.barrier("end of training");
  return profile;
}

History plan_and_train(TrainerParts& parts, const Dataset& data, const FitOptions& options) {
  const double earlier_compile_seconds = parts.programs().compile_seconds();
  Profiler profiler(parts, data, options);
  PlannedRunners runners(parts, data, options);
  RunProgress run(parts, options);
  RunRecorder recorder(parts, options, run, runners);
  DivergenceGuard guard(parts, data, options, run, recorder, runners);
  const CallbackSchedule callbacks(parts.timeline(), options, run);
  TimeBudget budget(options, run, recorder, parts.programs());
  const LoopCollaborators loop{runners, run, callbacks, recorder, guard, profiler, budget, parts.ranks()};

  loop.ranks.require_agreement([&] { return shared_settings(parts, data, options, runners.batch_size()); });
  begin_or_resume(parts, data, loop);
  const LoopEnd end = train_and_record(loop, options, !prepare_head(parts, data, loop, options));
  const Profile profile = finish_run(loop);
  return {.epochs = run.current().epochs,
          .step_losses = run.take_step_losses(),
          .validation = last_validation(run),
          .progress = run.progress(),
          .steps_per_execution = runners.training().steps_per_execution(),
          .compile_seconds = parts.programs().compile_seconds() - earlier_compile_seconds,
          .interrupted = end != LoopEnd::finished,
          .exchanged_bytes_per_step = runners.training().exchanged_bytes_per_step(),
          .plan = runners.planned().value_or(PlannedRun{}).plan,
          .profile = profile,
          .kept_epoch = run.kept_epoch(),
          .ran_out_of_time = end == LoopEnd::out_of_time};
}

}  // namespace

History fit(TrainerParts& parts, const Dataset& data, const FitOptions& options) {
  const TrainerConfig& config = parts.config();
  require_valid(options, config, &data);
  if (options.run) require_savable(config.model(), *options.run);
  if (!has_head(config.model()) && (options.run || !config.options().train_step))
    fail("the model has no head; give it one with fine_tuning");
  // This throws for a metric with no known direction, before anything is compiled.
  const BestMetric checked(best_epoch_monitor(options), 0);
  try {
    History history = plan_and_train(parts, data, options);
    parts.state().write_back();
    return history;
  } catch (...) {
    parts.state().write_back_what_survives();
    throw;
  }
}

}  // namespace fulltilt
