#include "train/fit_loop.h"

#include "core/check.h"
#include "train/fit_options.h"
#include "train/pass.h"

namespace fulltilt {
namespace {

class FitLoop : private LoopCollaborators {
 public:
  FitLoop(const LoopCollaborators& collaborators, const FitOptions& options)
      : LoopCollaborators(collaborators), options_(options), training_(runners.training()), progress_(run.progress()) {}

  LoopEnd train_epochs() {
    run.restart_clock();
    while (progress_.steps_in_epoch > 0 || has_epochs_left()) {
      if (!train_epoch()) break;
    }
    training_.drop_speculation();
    if (!interrupted_) return LoopEnd::finished;
    return ranks.any("cause of the interruption", was_asked_to_stop_) ? LoopEnd::interrupted : LoopEnd::out_of_time;
  }

 private:
  // If one rank stops or is interrupted, all do. So every rank must call these at the same points.
  bool is_stopped() {
    if (ranks.any("stopping", run.current().stopped)) run.stop();
    return run.current().stopped;
  }
  bool is_asked_to_stop() { return was_asked_to_stop_ = options_.interrupted && options_.interrupted(); }
  bool is_interrupted() {
    const bool has_stepped = steps_launched_ > run.at_start().progress.steps;
    interrupted_ =
        interrupted_ || ranks.any("interruption", is_asked_to_stop() || (has_stepped && budget.is_used_up()));
    if (interrupted_) recorder.note_interruption();
    return interrupted_;
  }
  /// A framework's validation changes variables and calls its callbacks, so a checkpoint cannot be taken within it.
  bool is_validation_interrupted() {
    if (!options_.run || !options_.run->identify) return is_interrupted();
    // It may throw.
    is_asked_to_stop();
    return false;
  }
  bool is_over() { return is_stopped() || progress_.steps >= options_.steps.value_or(INT64_MAX); }
  bool has_epochs_left() { return !is_over() && progress_.epoch < epoch_limit(options_); }

  /// Returns false if the run ends in this epoch.
  bool train_epoch() {
    if (is_interrupted()) return false;
    if (progress_.steps_in_epoch == 0) {
      run.begin_epoch();
      callbacks.notify(&Callback::on_epoch_begin);
      if (is_stopped()) return false;
    }
    const bool reached_end = train_steps();
    // An epoch that is cut short is saved as it stands, so that a longer run can go on from there as if unbroken.
    // One that has no step yet will be begun again, so the checkpoint from before its first hooks must stay.
    if (!reached_end && (progress_.steps_in_epoch > 0 || !interrupted_)) guard.save_good_checkpoint();
    if (progress_.steps_in_epoch == 0 || interrupted_) return false;
    budget.begin_end_of_epoch();
    const bool was_validation_interrupted = !end_epoch();
    if (was_validation_interrupted || reached_end) guard.save_good_checkpoint();
    if (has_epochs_left()) guard.keep_epoch_state(training_.is_speculating());
    budget.finish_end_of_epoch();
    return reached_end && !interrupted_;
  }

  /// Returns whether the steps reached the end of the epoch's data.
  bool train_steps() {
    training_.start(run.start_of(progress_.epoch, progress_.steps_in_epoch));
    profiler.time_layers(true);
    bool reached_end = false;
    steps_launched_ = progress_.steps;
    while (!reached_end && !is_over() && !is_interrupted()) reached_end = !launch();
    collect(Runner::Wait::for_all);
    profiler.time_layers(false);
    if (reached_end) callbacks.notify_of_last_steps();
    run.read_clock();
    if (reached_end && progress_.steps_in_epoch == 0)
      fail("{} gave no batches in epoch {}; each pass must start it afresh", training_.data_name(),
           progress_.epoch + 1);
    return reached_end;
  }

  /// Launches one execution, which ends where something is due. Returns false at the end of the epoch's data.
  bool launch() {
    if (!training_.has_next()) return false;
    if (runners.needs_new_plan()) {
      collect(Runner::Wait::for_all);
      runners.plan_for_next_batch();
    }
    callbacks.notify_if_due(&Callback::before_step, steps_launched_);
    if (is_stopped()) return true;
    const int64_t until_due = callbacks.steps_until_due(steps_launched_);
    if (steps_launched_ == run.at_start().progress.steps) {
      // Check for an interruption after compiling, as the first step would replace the run that the folder holds.
      training_.compile_next(until_due);
      if (is_interrupted()) return true;
    }
    const int64_t steps = training_.launch(until_due);
    steps_launched_ += steps;
    // A further block of input must wait for the memory of an earlier one.
    if (training_.is_staged()) collect(Runner::Wait::not_for_the_last);
    if (training_.can_start_ahead() && !training_.has_next()) work_ahead();
    // The device is left to run ahead unless something is due, which must see it stand still.
    collect(steps == until_due ? Runner::Wait::for_all : Runner::Wait::not_for_the_last);
    return steps > 0;
  }

  void collect(Runner::Wait wait) {
    while (const std::optional<Execution> execution = training_.collect(wait)) {
      guard.check_losses(*execution);
      run.add(*execution);
      callbacks.notify_if_due(&Callback::on_step, progress_.steps);
      run.read_clock();
      budget.note_execution();
      callbacks.notify_untimed(&Callback::on_execution_end);
      if (callbacks.is_checkpoint_due()) guard.save_good_checkpoint();
    }
  }

  /// Once an epoch has been launched to its end, this gives the device what will likely come next.
  void work_ahead() {
    Runner* validation = validation_of_this_epoch();
    if (validation != nullptr && validation->can_start_ahead()) {
      validation->start_ahead({});
      validation->launch_ahead(pass_batches(options_.validation_options).most_steps, runners.spare_bytes());
    }
    const int64_t next = progress_.epoch + 1;
    if (next >= epoch_limit(options_) || steps_launched_ >= options_.steps.value_or(INT64_MAX)) return;
    training_.start_ahead(run.start_of(next));
    if (validation == nullptr) launch_next_epoch();
  }

  void launch_next_epoch() {
    training_.launch_ahead(callbacks.steps_until_due_in_next_epoch(steps_launched_), runners.spare_bytes());
  }

  Runner* validation_of_this_epoch() const {
    if (runners.validation() == nullptr) return nullptr;
    return !options_.validates_after || options_.validates_after(progress_.epoch) ? runners.validation() : nullptr;
  }

  /// Validation's time is left off the run's clock.
  Evaluation evaluate(Runner& validation) {
    run.read_clock();
    validation.start_timing_after(training_);
    Evaluation result = evaluate_pass(
        validation, options_.validation_options.callbacks, [this] { return is_validation_interrupted(); },
        [this] { launch_next_epoch(); });
    training_.start_timing_after(validation);
    // A speculative execution of the next epoch began on the device as soon as validation ended there.
    const std::chrono::duration<double> since_end = Clock::now() - validation.last_end();
    run.restart_clock(training_.is_speculating() ? since_end.count() : 0);
    return result;
  }

  /// Returns false if validation was interrupted, which leaves the epoch open.
  bool end_epoch() {
    run.finish_training_metrics();
    if (Runner* validation = validation_of_this_epoch()) {
      const Evaluation result = evaluate(*validation);
      if (interrupted_) return false;
      guard.check_validation(result);
      run.add_validation(result);
    }
    run.record_epoch(training_.steps_per_epoch());
    recorder.record_epoch();
    callbacks.notify(&Callback::on_epoch_end);
    run.read_clock();
    run.move_to_next_epoch();
    return true;
  }

  const FitOptions& options_;
  Runner& training_;
  const Progress& progress_;
  /// Counted from the start of the run. It is ahead of `progress_.steps` by the executions in flight.
  int64_t steps_launched_ = 0;
  bool interrupted_ = false;
  /// On this rank.
  bool was_asked_to_stop_ = false;
};

}  // namespace

LoopEnd run_fit_loop(const LoopCollaborators& collaborators, const FitOptions& options) {
  return FitLoop(collaborators, options).train_epochs();
}

}  // namespace fulltilt
