// Training until a metric stops improving.
#include <cmath>

#include "core/check.h"
#include "fulltilt/callbacks.h"
#include "train/callbacks/kept_weights.h"

namespace fulltilt {
namespace {

constexpr const char* state_key = "convergence";
constexpr double rate_drop = 0.25;

/// Whether the best value has moved far enough since it last did so. A loss that tends to 0 always falls by a fair
/// share of itself, so the first value sets a floor.
bool has_progressed(CallbackState& state, double tolerance) {
  const double best = state.numbers.at("best");
  if (!std::isfinite(best)) return false;
  const auto [first, is_first] = state.numbers.try_emplace("first", best);
  double& mark = state.numbers["mark"];
  if (!is_first && mark - best <= tolerance * std::max(std::abs(mark), 0.1 * std::abs(first->second))) return false;
  mark = best;
  return true;
}

}  // namespace

Callback stop_at_convergence(const ConvergenceOptions& options) {
  if (options.patience < 1 || options.rate_drops < 0 || !(options.tolerance >= 0))
    fail("to stop at convergence, the patience must be 1 or more, and the tolerance and the rate drops 0 or more");
  const BestMetric best(options.monitor, 0);
  Callback callback{
      .description = fmt::format("stop_at_convergence({}, patience {}, tolerance {}, rate_drops {})",
                                 options.monitor.name, options.patience, options.tolerance, options.rate_drops),
      .keeps_weights = true};
  callback.on_train_begin = [=](Training& training) {
    CallbackState& state = training.state(state_key);
    if (keep_fitted_head(training, best, state)) has_progressed(state, options.tolerance);
  };
  callback.on_epoch_end = [=](Training& training) {
    CallbackState& state = training.state(state_key);
    if (best.improved(training.logs(), state) || state.arrays.empty())
      keep_weights(training, training.progress().epoch + 1, state);
    double& waited = state.numbers["waited"];
    waited = has_progressed(state, options.tolerance) ? 0 : waited + 1;
    if (waited < static_cast<double>(options.patience)) return;
    waited = 0;
    if (++state.numbers["plateaus"] > static_cast<double>(options.rate_drops)) {
      training.stop();
    } else {
      training.set_learning_rate(training.learning_rate() * rate_drop);
    }
  };
  callback.on_train_end = [=](Training& training) {
    CallbackState& state = training.state(state_key);
    const std::string kept = restore_kept_weights(training, state);
    if (!options.verbose || kept.empty()) return;
    const bool has_converged = state.numbers["plateaus"] > static_cast<double>(options.rate_drops);
    print_message(
        fmt::format("{}keeping {}\n", has_converged ? options.monitor.name + " no longer improves; " : "", kept));
  };
  return callback;
}

}  // namespace fulltilt
