#include "models/linear/linear_fit.h"

#include <algorithm>
#include <cmath>

#include "models/linear/lbfgs.h"
#include "models/linear/linear_objective.h"

namespace fulltilt {
namespace {

/// About what cross-validation chooses for the features of pretrained models, of text and of images alike.
constexpr double usual_inverse_penalty = 30;
/// The search goes by this factor, at most so many times in either direction.
constexpr double search_factor = 3;
constexpr int most_search_steps = 8;
/// The search and the last fit may each take so many operations.
constexpr double work_limit = 5e11;

/// Counts evaluations, so that the time of a fit is bounded by something other than the clock.
class Solver {
 public:
  Solver(const LinearObjective& objective, const std::function<bool()>& is_interrupted)
      : objective_(objective), is_interrupted_(is_interrupted) {}

  std::vector<float> solve(std::vector<float> start, double inverse_penalty, std::optional<int32_t> fold,
                           double tolerance) {
    constexpr int64_t most_evaluations = 1000;
    const int64_t end = evaluations_ + most_evaluations;
    const auto value = [&](const std::vector<float>& point, std::vector<float>& gradient) {
      ++evaluations_;
      return objective_.value(point, inverse_penalty, fold, gradient);
    };
    return minimize(value, std::move(start), {tolerance, [&] { return evaluations_ >= end || must_stop(); }});
  }

  bool must_stop() {
    was_interrupted_ = was_interrupted_ || (is_interrupted_ && is_interrupted_());
    return was_interrupted_ || static_cast<double>(evaluations_) * objective_.work() >= work_limit;
  }
  bool was_interrupted() const { return was_interrupted_; }
  void renew_budget() { evaluations_ = 0; }

 private:
  const LinearObjective& objective_;
  const std::function<bool()>& is_interrupted_;
  int64_t evaluations_ = 0;
  bool was_interrupted_ = false;
};

/// One strength of the penalty: the solution without each fold, and the total loss on those folds.
struct Trial {
  double inverse_penalty = usual_inverse_penalty;
  std::vector<std::vector<float>> points{};
  double loss = 0;
};

/// How many of the folds to hold out in turn. None, if they are too small to choose by.
int32_t folds_to_use(const LinearProblem& problem) {
  constexpr int64_t fewest_examples = 20;
  constexpr int64_t enough_examples = 400;
  int64_t held_out = 0;
  int32_t folds = 0;
  while (folds < linear_folds && held_out < enough_examples) held_out += std::ranges::count(problem.folds, folds++);
  // Folds of whole groups may be so uneven that one has nearly all the examples.
  for (int32_t fold = 0; fold < folds; ++fold) {
    if (std::ssize(problem.folds) - std::ranges::count(problem.folds, fold) < fewest_examples / 2) return 0;
  }
  return held_out < fewest_examples ? 0 : folds;
}

/// The least held-out loss that the trial's logits give when they are scaled up, which takes confidence out of a
/// comparison.
double sharpened_loss(const LinearObjective& objective, const Trial& trial) {
  double least = trial.loss;
  for (const float factor : {1.25F, 1.5F, 2.F}) {
    double loss = 0;
    for (int32_t fold = 0; fold < std::ssize(trial.points); ++fold) {
      std::vector<float> point = trial.points[fold];
      for (float& value : point) value *= factor;
      loss += objective.held_out_loss(point, fold);
    }
    least = std::min(least, loss);
  }
  return least;
}

/// Walks from the usual penalty for as long as the held-out loss falls. Each solution starts the next.
Trial search_penalty(const LinearObjective& objective, Solver& solver, int32_t folds, bool stays_modest) {
  const auto tried = [&](Trial trial, double factor) {
    trial.inverse_penalty *= factor;
    trial.loss = 0;
    for (int32_t fold = 0; fold < folds; ++fold) {
      trial.points[fold] = solver.solve(std::move(trial.points[fold]), trial.inverse_penalty, fold, 1e-4);
      trial.loss += objective.held_out_loss(trial.points[fold], fold);
    }
    return trial;
  };
  // The loss of separable classes falls for ever as the penalty does, but soon by nothing that matters.
  double least_gain = 0;
  for (int32_t fold = 0; fold < folds; ++fold) least_gain += 1e-3 * objective.held_out_loss(objective.origin(), fold);
  Trial best = tried({.points = std::vector(folds, objective.origin())}, 1);
  for (const double factor : {1 / search_factor, search_factor}) {
    int steps = 0;
    for (; steps < most_search_steps; ++steps) {
      Trial next = tried(best, factor);
      if (solver.must_stop() || next.loss > best.loss - least_gain) break;
      if (stays_modest && factor > 1 && sharpened_loss(objective, next) > sharpened_loss(objective, best) - least_gain)
        break;
      best = std::move(next);
    }
    if (steps > 0) break;
  }
  return best;
}

}  // namespace

int64_t most_linear_examples(int64_t features, int64_t outputs) {
  constexpr int64_t most_values = int64_t{1} << 25;
  constexpr auto most_products = static_cast<int64_t>(work_limit / 4 / 25);
  const int64_t wanted = std::max<int64_t>(4096, 20 * outputs);
  return std::max<int64_t>(
      std::min({wanted, most_values / std::max(features, outputs), most_products / features / outputs}), 64);
}

std::optional<LinearFit> fit_linear(const LinearProblem& problem, const std::function<bool()>& is_interrupted) {
  // A search takes a few hundred evaluations.
  constexpr double most_work_for_search = work_limit / 200;
  const LinearObjective objective(problem);
  Solver solver(objective, is_interrupted);
  const int32_t folds = objective.work() > most_work_for_search ? 0 : folds_to_use(problem);
  const Trial best = folds > 0 ? search_penalty(objective, solver, folds, problem.stays_modest)
                               : Trial{.points = {objective.origin()}};
  solver.renew_budget();
  LinearFit fit = objective.layer_at(solver.solve(best.points[0], best.inverse_penalty, std::nullopt, 1e-7));
  fit.inverse_penalty = best.inverse_penalty;
  return solver.was_interrupted() ? std::nullopt : std::optional(fit);
}

}  // namespace fulltilt
