#include "train/fit.h"

#include "core/check.h"
#include "fulltilt/pretrained.h"
#include "train/fit_loop.h"
#include "train/fit_options.h"

namespace fulltilt {
namespace {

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
    loop.recorder.load(*checkpoint);
  } else if (!parts.config().is_exported()) {
    parts.learning_rate().require_live_schedule();
  }
}

LoopEnd train_and_record(const LoopCollaborators& loop, const FitOptions& options) {
  loop.callbacks.notify_untimed(&Callback::on_train_begin);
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
  DivergenceGuard guard(parts, data, options, run, recorder);
  const CallbackSchedule callbacks(parts.timeline(), options, run);
  TimeBudget budget(options, run, recorder, parts.programs());
  const LoopCollaborators loop{runners, run, callbacks, recorder, guard, profiler, budget, parts.ranks()};

  loop.ranks.require_agreement([&] { return shared_settings(parts, data, options, runners.batch_size()); });
  begin_or_resume(parts, data, loop);
  const LoopEnd end = train_and_record(loop, options);
  const Profile profile = finish_run(loop);
  return {.epochs = run.current().epochs,
          .step_losses = run.take_step_losses(),
          .validation = run.current().validation,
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
