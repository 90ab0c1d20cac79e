#include "train/run_recorder.h"

#include "train/host_state.h"
#include "train/soundness.h"

namespace fulltilt {
namespace {

std::vector<std::string> fixed_variables(const Model& model) {
  std::vector<std::string> names;
  for (const WeightInfo& weight : model.weights()) {
    if (model.contents().is_fixed(weight)) names.push_back(weights_prefix + weight.name);
  }
  return names;
}

}  // namespace

RunRecorder::RunRecorder(TrainerParts& parts, const FitOptions& options, RunProgress& run,
                         const PlannedRunners& runners)
    : parts_(parts),
      options_(options),
      run_(run),
      runners_(runners),
      monitor_(best_epoch_monitor(options)),
      best_(monitor_, 0) {}

const RunOrigin& RunRecorder::origin() {
  const RunOptions& run = options_.run.value();
  RunOrigin& origin = parts_.earlier_runs().origin;
  if (run.existing != ExistingRun::resume || origin.folder != run.folder) {
    origin = {run.folder, run.identify ? "" : describe_weights(run_.model()),
              parts_.config().is_exported() ? 0 : run_.learning_rate()};
  }
  return origin;
}

std::optional<Checkpoint> RunRecorder::open(const Dataset& data) {
  if (!options_.run) return std::nullopt;
  std::optional<RunSettings> settings;
  const auto describe = [&] {
    settings = settings_of_run(parts_.config(), data, options_, runners_.batch_size(), origin());
    if (const std::optional<ModelNames>& names = settings->names)
      listed_variables_ = {names->variables.begin(), names->variables.end()};
  };
  // Identifying a framework's model may trace steps, which bring variables that every rank must have.
  if (options_.run->identify) describe();
  // The other ranks may be on hosts that cannot see the folder.
  return checkpoint_of_first_rank(parts_, parts_.ranks(), runners_.execution_config(), [&] {
    if (!settings) describe();
    const RunFolder& folder = folder_.emplace(options_.run.value(), std::move(settings.value()));
    std::optional<Checkpoint> checkpoint = folder.resume_point();
    if (checkpoint && !Soundness::has_verdicts(checkpoint->run))
      Soundness::add_verdicts(checkpoint->run, folder.step_losses(checkpoint->run.progress.steps),
                              folder.checkpoint_steps());
    return checkpoint;
  });
}

void RunRecorder::gather_state() {
  if (options_.run) gather_on_first_host(parts_, run_.current(), options_.run->folder);
}

void RunRecorder::load(const Checkpoint& checkpoint) {
  VariableValues variables = checkpoint.variables;
  // These are what `variables_to_keep` leaves out.
  if (parts_.config().is_exported()) variables.insert(parts_.state().values().begin(), parts_.state().values().end());
  for (const std::string& name : fixed_variables(run_.model())) variables.emplace(name, parts_.state().value(name));
  parts_.state().load({std::move(variables)});
}

RunFolder& RunRecorder::begun_folder() {
  if (!reports_) {
    CompileSettings compiled = parts_.config().settings();
    if (compiled.optimizer) compiled.optimizer->learning_rate = parts_.earlier_runs().origin.learning_rate;
    folder_.value().begin(run_.model(), compiled, run_.at_start(), runners_.execution_config());
    reports_.emplace(options_.run.value().folder, summary(run_.at_start().progress, std::nullopt));
    write_steps();
  }
  return folder_.value();
}

void RunRecorder::record_steps() {
  // Beginning the folder takes milliseconds, for which the first, short executions would leave the device idle.
  constexpr double seconds_before_folder = 0.1;
  if (reports_) {
    write_steps();
  } else if (folder_ && run_.progress().busy_seconds - run_.at_start().progress.busy_seconds >= seconds_before_folder) {
    begun_folder();
  }
}

void RunRecorder::write_steps() {
  const std::span<const float> losses = run_.step_losses().subspan(steps_written_);
  if (losses.empty()) return;
  const int64_t earlier_steps = run_.at_start().progress.steps;
  folder_.value().record_steps(earlier_steps + steps_written_ + 1, losses);
  steps_written_ += std::ssize(losses);
  reports_.value().record_steps(earlier_steps + steps_written_, losses);
}

void RunRecorder::record_epoch() {
  if (folder_) {
    begun_folder().record_epoch(run_.logs());
    reports_.value().record_epoch(run_.logs());
  }
  const bool skipped_validation = options_.validation && !run_.logs().contains("val_loss");
  if (!options_.run || (skipped_validation && monitor_.name.starts_with("val_"))) return;
  // An exported step logs what it likes, and may have no "loss".
  if (parts_.config().is_exported() && !run_.logs().contains(monitor_.name)) return;
  if (best_.improved(run_.logs(), best_state()))
    best_state().numbers["step"] = static_cast<double>(run_.progress().steps);
}

std::optional<int64_t> RunRecorder::best_step() {
  const std::map<std::string, double>& numbers = best_state().numbers;
  return numbers.contains("step") ? std::optional(static_cast<int64_t>(numbers.at("step"))) : std::nullopt;
}

/// An exported model's unlisted variables are constants of its traces, and another start may number them otherwise.
VariableValues RunRecorder::variables_to_keep() {
  VariableValues variables = parts_.state().values();
  for (const std::string& name : fixed_variables(run_.model())) variables.erase(name);
  if (!parts_.config().is_exported()) return variables;
  std::erase_if(variables, [&](const auto& entry) {
    const bool is_the_trainers = entry.first.find('/') == std::string::npos;
    return !is_the_trainers && !listed_variables_.contains(entry.first);
  });
  return variables;
}

void RunRecorder::save_checkpoint(std::optional<int64_t> sound_step) {
  const Stopwatch stopwatch;
  for (const Callback& callback : options_.callbacks) {
    if (callback.before_checkpoint) callback.before_checkpoint(run_);
  }
  // The model lets go of its older copy, so the host never has more than one.
  parts_.state().write_back();
  Checkpoint checkpoint{run_.for_checkpoint(), variables_to_keep()};
  // The next step may take the device's copies.
  for (auto& [name, value] : checkpoint.variables) value = value.fetched();
  longest_fetch_seconds_ = std::max(longest_fetch_seconds_, stopwatch.seconds());
  begun_folder().save(std::move(checkpoint), {best_step(), sound_step});
}

double RunRecorder::checkpoint_seconds() const {
  if (const std::optional<double> measured = folder_ ? folder_->longest_write_seconds() : std::nullopt)
    return longest_fetch_seconds_ + *measured;
  // Until one has been written, the disk is taken to be as slow as a notebook's network drive.
  constexpr double bytes_per_second = 50e6;
  const std::optional<PlannedRun>& planned = runners_.planned();
  if (!planned || !folder_) return 0;
  uint64_t bytes = 0;
  for (const MemoryPart& part : planned->plan.parts)
    bytes += part.name == "parameters" || part.name == "optimizer" ? part.bytes : 0;
  return static_cast<double>(bytes) / bytes_per_second;
}

void RunRecorder::record_failure() {
  if (folder_ && !run_.step_losses().empty()) begun_folder();
}

RunSummary RunRecorder::summary(const Progress& progress, const std::optional<Profile>& profile) const {
  const Model model = run_.model();
  const std::optional<PlannedRun>& planned = runners_.planned();
  return {model.name(),
          model.parameter_count(),
          parts_.config().device(),
          planned ? planned->plan : Plan{},
          profile,
          progress,
          runners_.training().steps_per_execution()};
}

void RunRecorder::finish(const std::optional<Profile>& profile, std::optional<int64_t> last_sound_step) {
  // No checkpoint holds a fitted head that tuning has not beaten.
  begun_folder().finish(run_.model(), run_.kept_epoch() == 0 ? std::nullopt : best_step(), run_.kept_epoch(),
                        last_sound_step);
  reports_.value().finish(summary(run_.progress(), profile), parts_.timeline().timeline());
}

std::optional<int64_t> RunRecorder::finish_at_checkpoint(std::optional<int64_t> step, const RankGroup& ranks) {
  const std::optional<Checkpoint> checkpoint =
      checkpoint_of_first_rank(parts_, ranks, runners_.execution_config(), [&]() -> std::optional<Checkpoint> {
        if (!folder_) return std::nullopt;
        std::optional<Checkpoint> found = step ? begun_folder().checkpoint_at(*step) : std::nullopt;
        if (!found) begun_folder().finish_without_checkpoint();
        return found;
      });
  if (!checkpoint) return std::nullopt;
  load(*checkpoint);
  // An epoch whose last step ruined the weights may well have had the best loss.
  const std::map<std::string, CallbackState>& then = checkpoint->run.callbacks;
  best_state() = then.contains(best_key()) ? then.at(best_key()) : CallbackState{};
  gather_state();
  // A rank that went on to fail at once would end the job while the first is still writing.
  ranks.on_first([&] {
    finish(std::nullopt, step);
    return "";
  });
  return checkpoint->run.progress.steps;
}

}  // namespace fulltilt
