#include "train/divergence_guard.h"

#include <cmath>
#include <utility>

#include "core/check.h"
#include "core/memory.h"
#include "data/values.h"
#include "train/pass.h"

namespace fulltilt {
namespace {

constexpr int64_t most_overflows_in_a_row = 10;
/// Below this scale, float16 would round a gradient of 100 to zero. So the fault cannot lie with the scale.
constexpr double least_loss_scale = 0x1p-32;

}  // namespace

DivergenceGuard::DivergenceGuard(TrainerParts& parts, const Dataset& data, const FitOptions& options, RunProgress& run,
                                 RunRecorder& recorder, const PlannedRunners& runners)
    : parts_(parts),
      data_(data),
      options_(options),
      run_(run),
      recorder_(recorder),
      runners_(runners),
      is_float16_(parts.config().device().precision == Precision::float16),
      last_good_(parts.state(), parts.config().traits().is_host),
      soundness_(run) {}

void DivergenceGuard::keep_state_before_resuming() {
  if (last_good_.is_negligible()) last_good_.copy_to_host();
}

void DivergenceGuard::keep_initial_state() {
  // The memory plan of a run with checkpoints has no room for another copy, so it keeps only one that is negligible.
  if (!options_.run || (!last_good_.exists() && last_good_.is_negligible())) last_good_.copy_to_host();
  soundness_.begin(parts_.state().weight_changes(), recorder_.last_sound_step());
}

void DivergenceGuard::keep_epoch_state(bool is_speculating) {
  if (options_.run) return;
  // A copy that stays on the device is moved to the host only when the next step needs its memory.
  const double parking = parts_.backend().parking_seconds();
  last_copy_seconds_ += parking - std::exchange(parking_at_last_copy_, std::nullopt).value_or(parking);
  // The steps stand still for a slow copy, from an accelerator or to the disk, which is made only so often that it
  // takes 1% of the time.
  constexpr double negligible_seconds = 0.005;
  const bool is_too_soon = last_good_.is_slow_to_copy() && last_copy_seconds_ > negligible_seconds &&
                           since_last_copy_.seconds() < 100 * last_copy_seconds_;
  if (parts_.ranks().any("copying the state", is_too_soon) || is_speculating ||
      soundness_.has_blown_up(run_.step_losses().back()))
    return;
  const auto span = parts_.timeline().span(Activity::checkpoint);
  const Stopwatch stopwatch;
  copy_state();
  last_copy_seconds_ = stopwatch.seconds();
  parking_at_last_copy_ = parking;
  since_last_copy_ = {};
}

void DivergenceGuard::keep_state_behind_speculation(std::span<const StateArgument> intact) {
  if (options_.run || !last_good_.exists()) return;
  if (intact.empty()) {
    copy_state();
  } else {
    last_good_.keep_buffers(intact);
  }
}

void DivergenceGuard::copy_state() {
  last_good_.copy_to_host(true);
  // A copy that is untried is less of a risk than running out of memory.
  const uint64_t needed = 2 * last_good_.candidate_bytes() * parts_.config().replicas().local;
  const bool is_host = parts_.config().traits().is_host;
  const bool lacks_room =
      needed > 0 && (is_host ? needed > runners_.spare_bytes() : resident_bytes() + needed > attainable_bytes());
  if (parts_.ranks().any("room for two copies", lacks_room)) last_good_.judge(true);
}

void DivergenceGuard::save_good_checkpoint() {
  // A host may have only its own shards, so all of them check and send theirs.
  const bool takes_all = options_.run && parts_.ranks().are_hosts();
  if (!recorder_.writes() && !takes_all) return;
  const auto span = parts_.timeline().span(Activity::checkpoint);
  require_finite_state(takes_all ? Seen::by_all_ranks : Seen::by_this_rank);
  recorder_.gather_state();
  soundness_.note_checkpoint(parts_.state().weight_changes());
  if (recorder_.writes()) recorder_.save_checkpoint(soundness_.sound_step());
  run_.read_clock();
}

void DivergenceGuard::check_losses(const Execution& execution) {
  const int64_t column = std::ranges::find(execution.logs, "loss", &LogColumn::name)->first;
  bool is_lost = false;
  for (int64_t step = 0; step < execution.steps && !is_lost; ++step) {
    const float loss = execution.logged(step, column);
    run_.add_step_loss(loss);
    soundness_.note_loss(loss, parts_.state().weight_changes());
    if (step == 0 && run_.progress().steps_in_epoch == 0) last_good_.judge(was_last_epoch_good());
    is_lost = has_diverged(loss);
  }
  recorder_.record_steps();
  if (!is_lost) return;
  const std::span<const float> losses = run_.step_losses();
  fail_and_go_back(fmt::format("the loss became {} at step {}", std::isnan(losses.back()) ? "NaN" : "infinite",
                               run_.at_start().progress.steps + std::ssize(losses)));
}

void DivergenceGuard::check_validation(const Evaluation& validation) {
  if (has_finite_loss(validation)) return;
  // An overflow or a bad example in validation is no fault of the weights, so they are the ones to go back to.
  if (is_float16_ || parts_.ranks().any("bad validation data", !fault_in_validation_data().empty())) {
    save_good_checkpoint();
    parts_.state().write_back();
    if (!options_.run) last_good_.copy_to_host();
    last_good_.judge(true);
  } else {
    soundness_.note_failed_validation();
  }
  fail_and_go_back(fmt::format("the validation loss became NaN or infinite by step {}", run_.progress().steps));
}

void DivergenceGuard::check_end_of_run() {
  if (overflows_ > 0 && overflows_ == std::ssize(run_.step_losses()))
    fail_and_go_back("the loss was NaN or infinite at every step");
  const bool has_resumed = run_.at_start().progress.steps > 0;
  if (has_resumed && parts_.ranks().any("a ruined run", recorder_.writes() && soundness_.is_still_ruined()))
    fail_and_go_back(fmt::format("the run had diverged by step {}, where it resumed, and has not recovered",
                                 run_.at_start().progress.steps));
  require_finite_state(Seen::by_all_ranks);
}

bool DivergenceGuard::was_last_epoch_good() {
  const std::span<const float> losses = run_.step_losses();
  if (std::isfinite(losses.back())) return !soundness_.has_blown_up(losses.back());
  // A NaN that the data brought says nothing of the weights, so the loss before it decides.
  return parts_.ranks().any("bad training data", !fault_in_training_data().empty()) && losses.size() > 1 &&
         !soundness_.has_blown_up(losses[losses.size() - 2]);
}

bool DivergenceGuard::has_diverged(float loss) {
  if (std::isfinite(loss)) {
    overflows_in_a_row_ = 0;
    return false;
  }
  if (!is_float16_ || ++overflows_in_a_row_ == most_overflows_in_a_row) return true;
  if (++overflows_ > 1) return false;
  if (!describe_non_finite(data_).empty()) return true;
  warn(
      "a step's loss is not finite, likely as an input or an activation is beyond 65504, the largest float16. As in "
      "Keras, such a step is skipped, and its epoch's loss is not finite either");
  return false;
}

void DivergenceGuard::require_finite_state(Seen seen) {
  const VariableValues& values = parts_.state().values();
  const int64_t step = run_.progress().steps;
  const std::optional<std::string> bad = parts_.state().non_finite_variable();
  if (parts_.ranks().are_hosts() ? parts_.ranks().any("a bad variable", bad.has_value()) : bad.has_value()) {
    const std::string name = bad ? fmt::format("'{}'", *bad) : "a shard on another host";
    fail_and_go_back(fmt::format("{} became NaN or infinite by step {}", name, step), seen);
  }
  if (is_float16_ && values.contains(loss_scale_name) && values.at(loss_scale_name).at(0) < least_loss_scale)
    fail_and_go_back(fmt::format("by step {}, gradients had overflowed at every loss scale", step), seen);
}

std::string DivergenceGuard::fault_in_training_data() const {
  return data_.is_stream() ? runners_.training().fault_in_stream() : describe_non_finite(data_);
}

std::string DivergenceGuard::fault_in_validation_data() const {
  if (!options_.validation || runners_.validation() == nullptr) return {};
  return options_.validation->is_stream() ? runners_.validation()->fault_in_stream()
                                          : describe_non_finite(*options_.validation);
}

std::string DivergenceGuard::remedy() const {
  return is_float16_
             ? "float16 ends at 65504, so scale the inputs, lower the learning rate, or choose another --precision"
             : "lower the learning rate, clip the gradients, or scale the inputs";
}

void DivergenceGuard::fail_and_go_back(const std::string& symptom, Seen seen) {
  const std::string in_training = fault_in_training_data();
  const std::string in_data = in_training.empty() ? fault_in_validation_data() : in_training;
  const std::string cause = in_data.empty() ? remedy() : in_data;
  const RankGroup& ranks = seen == Seen::by_all_ranks ? parts_.ranks() : RankGroup(false);
  // Each rank sees only its own share of a stream's batch.
  soundness_.conclude(ranks.any("bad training data", !in_training.empty()));
  last_good_.restore();
  const std::optional<int64_t> step = recorder_.finish_at_checkpoint(soundness_.sound_step(), ranks);
  if (!options_.run) fail("{}: {}", symptom, cause);
  const std::string folder = options_.run->folder.string();
  if (!step && recorder_.has_earlier_model())
    fail("{}: {}. {} has no checkpoint that is known to be sound, and keeps the model with which the run last ended.",
         symptom, cause, folder);
  if (!step)
    fail("{}: {}. {} holds no model, as it has no checkpoint that is known to be sound.", symptom, cause, folder);
  // A loss that rises slowly is far above its best before it counts as blown up.
  const std::optional<int64_t> best = recorder_.best_step();
  const std::string better =
      best && *best < *step ? fmt::format(" The checkpoint of step {} had the best score.", *best) : "";
  fail("{}: {}. {} holds the model of step {}, which a new run can start from.{}", symptom, cause, folder, *step,
       better);
}

}  // namespace fulltilt
