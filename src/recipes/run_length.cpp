#include "recipes/run_length.h"

#include <algorithm>

#include "core/check.h"
#include "core/integers.h"
#include "fulltilt/pretrained.h"
#include "models/model_contents.h"
#include "store/run_description.h"

namespace fulltilt::recipes {
namespace {

bool spans_the_run(const std::optional<Schedule>& schedule) {
  if (!schedule || contains(std::array{Decay::piecewise, Decay::custom}, schedule->decay)) return false;
  return schedule->warmup_share > 0 || (schedule->decay != Decay::constant && schedule->decay_steps == automatic);
}

/// Whether the options resume a run that was to last until it stopped improving. --epochs then only bounds it.
bool resumes_until_converged(const TrainOptions& options) {
  if (options.out.empty() || options.existing != ExistingRun::resume) return false;
  const auto is_such = [&](const std::filesystem::path& folder) {
    std::optional<RunDescription> run = readable_run_description(folder);
    if (!run) return false;
    std::map<std::string, std::string>& texts = run->settings.texts;
    if (texts["callbacks"].find("stop_at_convergence") != std::string::npos) return true;
    // With --early-stop in place of that callback, only what `suit_optimizer` did shows it.
    return options.early_stop && !options.trainer.optimizer &&
           (texts.contains("averaging") || (!options.schedule && texts["schedule"] == "none"));
  };
  return is_such(options.out) || is_such(options.out / fmt::format("fold-{}", options.fold.value_or(0)));
}

}  // namespace

bool has_recipe(const TrainOptions& options, const std::optional<Model>& stored) {
  return !stored || is_hugging_face(*stored) || options.new_head;
}

RunLength run_length(const TrainOptions& options, const std::optional<Model>& stored) {
  if (!has_recipe(options, stored) || options.data_options.resumed) return RunLength::as_asked;
  if (options.epochs || options.steps)
    return resumes_until_converged(options) ? RunLength::until_converged : RunLength::as_asked;
  const std::optional<Optimizer>& optimizer = options.trainer.optimizer;
  if (spans_the_run(options.schedule ? options.schedule : optimizer ? optimizer->schedule : std::nullopt))
    return RunLength::usual;
  return options.no_validation && options.monitor.empty() ? RunLength::usual : RunLength::until_converged;
}

void suit_optimizer(const Model& model, RunLength length) {
  if (length != RunLength::until_converged) return;
  const RunRecipe& recipe = model.contents().recipe;
  Optimizer& optimizer = model.contents().settings.optimizer.value();
  optimizer.schedule.reset();
  if (recipe.warmup_steps > 0) optimizer.schedule = Schedule{.warmup_steps = recipe.warmup_steps};
  optimizer.averaging = recipe.averaging;
}

void set_length(FitOptions& fit, RunLength length, const TrainOptions& options, const Model& model, int64_t examples,
                const Monitor& monitor) {
  const RunRecipe& recipe = model.contents().recipe;
  if (length == RunLength::usual) fit.epochs = recipe.usual_epochs;
  if (length != RunLength::until_converged) {
    const bool is_monitored = options.early_stop || options.reduce_lr || !options.out.empty();
    if (!options.monitor.empty() && !is_monitored)
      fail("nothing would watch --monitor in a run of a fixed length; add --early-stop, --reduce-lr or --out");
    return;
  }
  fit.until_stopped = true;
  // Early stopping keeps the best weights too.
  if (options.early_stop) return;
  // The patience is a setting of the run, so it must not depend on the replicas or on the free memory.
  const int64_t steps = ceil_div(examples, recipe.batch_size.value_or(default_batch_size));
  const int64_t patience =
      std::clamp(ceil_div(recipe.patience_steps, steps), recipe.least_patience, recipe.most_patience);
  fit.callbacks.push_back(stop_at_convergence({.monitor = monitor,
                                               .patience = std::max(patience, (2 * options.reduce_lr.value_or(0)) + 1),
                                               .tolerance = recipe.tolerance,
                                               .rate_drops = options.reduce_lr ? 0 : recipe.rate_drops,
                                               .verbose = true}));
}

std::optional<int64_t> batch_size_for(const TrainOptions& options, const Model& model) {
  if (options.batch_size || options.trainer.hardware.batch_size_per_replica) return options.batch_size;
  return model.contents().recipe.batch_size;
}

std::string describe(RunLength length, const Model& model) {
  switch (length) {
    case RunLength::as_asked: return "";
    case RunLength::until_converged: return "until it stops improving; see --epochs";
    case RunLength::usual:
      return fmt::format("{} epochs, as no hold-out tells it when to stop; see --epochs",
                         model.contents().recipe.usual_epochs);
  }
  fault("unknown length of a run");
}

}  // namespace fulltilt::recipes
