// The callbacks that monitor a metric or save the model. They follow the rules of Keras's callbacks.
#include "fulltilt/callbacks.h"

#include <cmath>

#include "core/check.h"
#include "core/files.h"
#include "ranks/ranks.h"
#include "train/callbacks/kept_weights.h"

namespace fulltilt {
namespace {

void require_patience(int64_t epochs) {
  if (epochs < 0) fail("a patience or a cooldown must be 0 or more epochs, not {}", epochs);
}

std::string with_number(std::string text, std::string_view field, int64_t number) {
  for (size_t at = 0; (at = text.find(field)) != std::string::npos;)
    text.replace(at, field.size(), std::to_string(number));
  return text;
}

}  // namespace

Callback early_stopping(const EarlyStoppingOptions& options) {
  require_patience(options.patience);
  const std::string key = "early_stopping/" + options.monitor.name;
  const BestMetric best(options.monitor, options.min_delta);
  Callback callback{.description = fmt::format("early_stopping({}, patience {}, min_delta {}{})", options.monitor.name,
                                               options.patience, options.min_delta,
                                               options.restore_best_weights ? ", restores the best" : ""),
                    .keeps_weights = options.restore_best_weights};
  if (options.restore_best_weights)
    callback.on_train_begin = [=](Training& training) { keep_fitted_head(training, best, training.state(key)); };
  callback.on_epoch_end = [=](Training& training) {
    CallbackState& state = training.state(key);
    const bool improved = best.improved(training.logs(), state);
    if (options.restore_best_weights && (improved || state.arrays.empty()))
      keep_weights(training, training.progress().epoch + 1, state);
    double& waited = state.numbers["waited"];
    waited = improved ? 0 : waited + 1;
    if (improved || waited < static_cast<double>(options.patience) || training.progress().epoch == 0) return;
    state.numbers["stopped"] = 1;
    training.stop();
  };
  callback.on_train_end = [=](Training& training) {
    const CallbackState& state = training.state(key);
    const std::string kept = restore_kept_weights(training, state);
    if (options.verbose && state.numbers.contains("stopped")) {
      print_message(fmt::format("stopped early after epoch {}, as {} no longer improves\n", training.progress().epoch,
                                options.monitor.name));
    }
    if (options.verbose && !kept.empty()) print_message(fmt::format("keeping {}\n", kept));
  };
  return callback;
}

Callback reduce_lr_on_plateau(const PlateauOptions& options) {
  require_patience(std::min(options.patience, options.cooldown));
  if (std::isnan(options.factor) || options.factor < 0 || options.factor >= 1)
    fail("the plateau's factor must be from 0 to below 1, not {}", options.factor);
  const BestMetric best(options.monitor, options.min_delta);
  Callback callback{.description = fmt::format(
                        "reduce_lr_on_plateau({}, factor {}, patience {}, min_delta {}, cooldown {}, min_lr {})",
                        options.monitor.name, options.factor, options.patience, options.min_delta, options.cooldown,
                        options.min_lr)};
  callback.on_epoch_end = [=](Training& training) {
    CallbackState& state = training.state("reduce_lr_on_plateau/" + options.monitor.name);
    double& waited = state.numbers["waited"];
    double& cooldown = state.numbers["cooldown"];
    if (cooldown > 0) {
      --cooldown;
      waited = 0;
    }
    if (best.improved(training.logs(), state)) {
      waited = 0;
    } else if (cooldown == 0 && ++waited >= static_cast<double>(options.patience) &&
               training.learning_rate() > static_cast<float>(options.min_lr)) {
      training.set_learning_rate(std::max(training.learning_rate() * options.factor, options.min_lr));
      cooldown = static_cast<double>(options.cooldown);
      waited = 0;
    }
  };
  return callback;
}

Callback model_checkpoint(const ModelCheckpointOptions& options) {
  if (options.path.extension() != ".keras")
    fail("a model checkpoint's name must end in .keras, unlike {}", options.path.string());
  const auto best = options.only_best ? std::optional(BestMetric(*options.only_best, 0)) : std::nullopt;
  const auto save = [=](Training& training) {
    if (best && !best->improved(training.logs(), training.state("model_checkpoint/" + options.path.string()))) return;
    if (is_follower()) return;
    const Progress& progress = training.progress();
    const std::filesystem::path path =
        with_number(with_number(options.path.string(), "{epoch}", progress.epoch + 1), "{step}", progress.steps);
    if (path.has_parent_path()) create_folder(path.parent_path());
    training.model().save(path);
  };
  if (options.every_steps) return {.on_step = save, .interval = *options.every_steps};
  return {.on_epoch_end = save};
}

}  // namespace fulltilt
