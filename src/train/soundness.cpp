#include "train/soundness.h"

#include <algorithm>
#include <cmath>

namespace fulltilt {
namespace {

const std::string soundness_key = "soundness";
const std::string usual_size = "usual_size";
const std::string sound_checkpoint = "sound_checkpoint";

/// A loss of over so many times the usual size has blown up.
constexpr double most_growth = 100;
constexpr double most_steady_growth = 10;
constexpr double fewest_steady_steps = 8;

}  // namespace

void UsualLoss::note(int64_t step, float loss) {
  if (!std::isfinite(loss)) return;
  latest_ = loss;
  const double size = std::abs(latest_);
  if (size == 0) return;
  if (size_ == 0) size_ = size;
  if (count_ == 0 || size > most_steady_growth * first_size_) {
    steps_before_ = static_cast<double>(step - 1);
    first_size_ = size;
    count_ = sum_of_logs_ = 0;
  }
  ++count_;
  sum_of_logs_ += std::log(size);
  if (count_ >= std::max(steps_before_, fewest_steady_steps)) accept_stretch();
}

void UsualLoss::accept_if_falling() {
  if (count_ > 0 && std::abs(latest_) < first_size_) accept_stretch();
}

void UsualLoss::accept_stretch() {
  // The mean is geometric so that a spike does not set the standard.
  size_ = std::max(size_, std::exp(sum_of_logs_ / count_));
  count_ = 0;
}

bool UsualLoss::is_far_exceeded_by(double loss) const {
  return !std::isfinite(loss) || std::abs(loss) > most_growth * size_;
}

void UsualLoss::store(CallbackState& state) const {
  state.numbers[usual_size] = size_;
  state.numbers["latest_loss"] = latest_;
  state.numbers["stretch/steps_before"] = steps_before_;
  state.numbers["stretch/first_size"] = first_size_;
  state.numbers["stretch/count"] = count_;
  state.numbers["stretch/sum_of_logs"] = sum_of_logs_;
}

void UsualLoss::load(const CallbackState& state) {
  const auto stored = [&](const std::string& name) {
    return state.numbers.contains(name) ? state.numbers.at(name) : 0;
  };
  size_ = stored(usual_size);
  latest_ = stored("latest_loss");
  steps_before_ = stored("stretch/steps_before");
  first_size_ = stored("stretch/first_size");
  count_ = stored("stretch/count");
  sum_of_logs_ = stored("stretch/sum_of_logs");
}

bool Soundness::has_verdicts(const RunState& run) {
  return run.callbacks.contains(soundness_key) && run.callbacks.at(soundness_key).numbers.contains(usual_size);
}

void Soundness::add_verdicts(RunState& run, const std::map<int64_t, float>& losses,
                             std::span<const int64_t> checkpoints) {
  CallbackState& state = run.callbacks[soundness_key];
  UsualLoss usual;
  for (const auto& [step, loss] : losses) usual.note(step, loss);
  usual.store(state);
  for (const int64_t step : checkpoints) {
    if (losses.contains(step + 1) && !usual.is_far_exceeded_by(losses.at(step + 1)))
      state.numbers[sound_checkpoint] = static_cast<double>(step);
  }
}

void Soundness::begin(int64_t weight_changes, std::optional<int64_t> last_sound_step) {
  usual_.load(run_.state(soundness_key));
  steps_ = run_.progress().steps;
  if (steps_ == 0) return;
  has_resumed_from_ruin_ = last_sound_step && *last_sound_step < steps_;
  newest_ = {.step = steps_,
             .weight_changes = weight_changes,
             .loss = usual_.latest(),
             .has_overflowed = has_resumed_from_ruin_};
}

void Soundness::note_loss(float loss, int64_t weight_changes) {
  usual_.note(++steps_, loss);
  if (!newest_ || !newest_->is_untried) return;
  if (newest_->weight_changes != weight_changes) {
    // A loss that follows a callback's change says nothing of the weights from before it.
    newest_->is_untried = false;
  } else if (std::isfinite(loss)) {
    newest_ = {.step = newest_->step, .weight_changes = weight_changes, .loss = loss, .is_untried = false};
  } else {
    // Either the run ends here, or float16 skips the step and the next loss is of the same weights.
    newest_->has_overflowed = true;
  }
}

void Soundness::note_checkpoint(int64_t weight_changes) {
  if (newest_ && !newest_->is_untried) judge_newest();
  newest_ = {run_.progress().steps, weight_changes, usual_.latest()};
  usual_.store(run_.state(soundness_key));
}

void Soundness::note_failed_validation() {
  if (newest_ && newest_->is_untried) newest_->has_overflowed = true;
}

void Soundness::conclude(bool is_data_at_fault) {
  if (newest_ && is_data_at_fault) {
    // A checkpoint that an earlier call found ruined stays so.
    if (!has_resumed_from_ruin_ || newest_->step > run_.at_start().progress.steps) newest_->has_overflowed = false;
    // The data explains the failure, so less evidence of health will do if the run would otherwise have no model.
    if (!sound_step()) usual_.accept_if_falling();
  }
  judge_newest();
}

void Soundness::judge_newest() {
  if (newest_ && !newest_->has_overflowed && !usual_.is_far_exceeded_by(newest_->loss))
    run_.state(soundness_key).numbers[sound_checkpoint] = static_cast<double>(newest_->step);
}

bool Soundness::is_still_ruined() const {
  return has_resumed_from_ruin_ && (run_.step_losses().empty() || usual_.is_far_exceeded_by(usual_.latest()));
}

std::optional<int64_t> Soundness::sound_step() const {
  const std::map<std::string, double>& numbers = run_.state(soundness_key).numbers;
  if (!numbers.contains(sound_checkpoint)) return std::nullopt;
  return static_cast<int64_t>(numbers.at(sound_checkpoint));
}

}  // namespace fulltilt
