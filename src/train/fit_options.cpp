#include "train/fit_options.h"

#include <algorithm>

#include "core/check.h"
#include "core/integers.h"
#include "train/callbacks/callback_schedule.h"

namespace fulltilt {
namespace {

void require_at_least_one(std::string_view option, std::optional<int64_t> value) {
  if (value && (*value < 1 || *value > INT32_MAX)) fail("{} must be from 1 to 2^31 - 1, not {}", option, *value);
}

/// A weight for a class that does not exist does nothing, as in Keras. But it is often
/// a sign of classes that were counted from 1.
void warn_of_weights_for_no_class(const FitOptions& options, const TrainerConfig& trainer) {
  const ModelContents& model = trainer.model().contents();
  const std::vector<LossTerm> terms = loss_terms(trainer.settings(), model.architecture.outputs.size());
  if (options.class_weight.empty() || terms.size() != 1 || !name_of(terms[0].score).ends_with("crossentropy")) return;
  const int64_t last = options.class_weight.rbegin()->first;
  if (last >= std::max<int64_t>(model.outline.shapes[model.architecture.outputs[terms[0].output]].back(), 2))
    warn("there is a weight for class {}, but the model has no such class", last);
}

}  // namespace

void require_valid(const FitOptions& options, const TrainerConfig& trainer, const Dataset* data) {
  require_at_least_one("epochs", options.epochs);
  require_at_least_one("steps", options.steps);
  require_at_least_one("the number of parts to accumulate", options.accumulate);
  if (options.initial_epoch != 0) require_at_least_one("initial_epoch, unless it is 0,", options.initial_epoch);
  if (options.run) require_at_least_one("the number of checkpoints to keep", options.run->checkpoints_kept);
  for (const Interval& interval : intervals_of(options))
    require_at_least_one("the interval of a callback or of checkpoints", interval.steps);
  if (options.batch_size && trainer.options().hardware.batch_size_per_replica)
    fail("give either the batch size or the batch size per replica, not both");
  if (options.batch_size == automatic && data != nullptr && data->is_stream())
    fail("{} brings its own batches, so a batch size cannot be chosen", data->name());
  if (options.time_limit && !(options.time_limit->seconds > 0))
    fail("the time limit must be more than 0 seconds, not {}", options.time_limit->seconds);
  warn_of_weights_for_no_class(options, trainer);
}

int64_t epoch_limit(const FitOptions& options) {
  return options.epochs.value_or(options.steps || options.until_stopped ? INT64_MAX : 1);
}

void require_end_ahead(const FitOptions& options, const Progress& reached) {
  const int64_t epoch = reached.epoch + (reached.steps_in_epoch > 0 ? 1 : 0);
  if (reached.steps == 0 || (epoch <= epoch_limit(options) && reached.steps <= options.steps.value_or(INT64_MAX)))
    return;
  fail("the run has reached step {}, in epoch {}, which is past the end asked for; resume it with more {}",
       reached.steps, epoch, epoch > epoch_limit(options) ? "--epochs" : "--steps");
}

void count_steps(const FitOptions& options, std::optional<int64_t> steps_per_epoch, Progress& progress) {
  progress.steps_per_epoch = steps_per_epoch;
  progress.total_steps = options.steps;
  progress.epochs = options.steps || options.until_stopped ? options.epochs : epoch_limit(options);
  if (!steps_per_epoch || !(progress.epochs || options.steps)) return;
  const int64_t first = options.initial_epoch;
  progress.epochs =
      std::min(epoch_limit(options), options.steps ? first + ceil_div(*options.steps, *steps_per_epoch) : INT64_MAX);
  progress.total_steps =
      std::min(std::max<int64_t>(*progress.epochs - first, 0) * *steps_per_epoch, options.steps.value_or(INT64_MAX));
}

}  // namespace fulltilt
