#include "train/soundness.h"

#include <algorithm>
#include <cmath>

namespace fulltilt {
namespace {

const std::string soundness_key = "soundness";
/// The size of the run's first loss that is finite and not zero.
const std::string first_loss = "first_loss";
/// The first epoch's median loss, or `first_loss` if that is larger.
const std::string usual_loss = "usual_loss";
const std::string latest_loss = "latest_loss";
const std::string sound_checkpoint = "sound_checkpoint";

/// A loss of over so many times the usual one has blown up.
constexpr double most_growth = 100;

}  // namespace

std::optional<double> Soundness::stored(const std::string& name) const {
  const std::map<std::string, double>& numbers = run_.state(soundness_key).numbers;
  return numbers.contains(name) ? std::optional(numbers.at(name)) : std::nullopt;
}

void Soundness::store(const std::string& name, double value) { run_.state(soundness_key).numbers[name] = value; }

void Soundness::begin(int64_t weight_changes) {
  has_first_loss_ = stored(first_loss).has_value();
  latest_loss_ = static_cast<float>(stored(latest_loss).value_or(0));
  if (run_.progress().steps > 0) note_checkpoint(weight_changes);
}

void Soundness::note_loss(float loss, int64_t weight_changes) {
  // A loss that follows a callback's change says nothing of the weights from before it.
  if (untried_ && untried_->weight_changes != weight_changes) judge(untried_->follows_sound_loss);
  if (!std::isfinite(loss)) {
    // Either the run ends here, or float16 skips the step and the next loss is of the same weights.
    if (untried_) untried_->has_overflowed = true;
    return;
  }
  latest_loss_ = loss;
  if (!has_first_loss_ && loss != 0) {
    has_first_loss_ = true;
    store(first_loss, std::abs(loss));
  }
  if (untried_) judge(!has_blown_up(loss));
}

void Soundness::note_end_of_epoch() {
  const std::optional<double> first = stored(first_loss);
  if (!first || stored(usual_loss)) return;
  std::vector<float> losses(run_.step_losses().begin(), run_.step_losses().end());
  // A first batch may be easy by chance, but seldom by this much. An epoch that is ruined must not set the standard.
  std::erase_if(losses, [&](float loss) { return !std::isfinite(loss) || loss > most_growth * most_growth * *first; });
  if (losses.empty()) return;
  std::ranges::sort(losses);
  store(usual_loss, std::max<double>(std::abs(losses[(losses.size() - 1) / 2]), *first));
}

void Soundness::note_checkpoint(int64_t weight_changes) {
  untried_ = {run_.progress().steps, weight_changes, !has_blown_up(latest_loss_)};
  store(latest_loss, latest_loss_);
}

void Soundness::note_failed_validation() {
  if (untried_) untried_->has_overflowed = true;
}

void Soundness::conclude(bool is_data_at_fault) {
  if (untried_) judge(untried_->follows_sound_loss && (is_data_at_fault || !untried_->has_overflowed));
}

void Soundness::judge(bool is_sound) {
  if (is_sound) store(sound_checkpoint, static_cast<double>(untried_.value().step));
  untried_.reset();
}

bool Soundness::has_blown_up(float loss) const {
  return !std::isfinite(loss) || loss > most_growth * stored(usual_loss).value_or(stored(first_loss).value_or(0));
}

std::optional<int64_t> Soundness::sound_step() const {
  const std::optional<double> step = stored(sound_checkpoint);
  return step ? std::optional(static_cast<int64_t>(*step)) : std::nullopt;
}

}  // namespace fulltilt
