#include "step/step_feed.h"

#include "core/check.h"
#include "data/make_feed.h"
#include "data/selection.h"
#include "step/class_weights.h"
#include "step/example_checks.h"
#include "step/execution_limits.h"

namespace fulltilt {
namespace {

auto batch_preparation(const TrainerConfig& trainer, Task task, const BatchOptions& options) {
  validate_class_weights(options.class_weight);
  return [checker = ExampleChecker(trainer, task, options.augmentation), task, class_weight = options.class_weight](
             Examples& examples, const std::vector<TensorType>& inputs) mutable {
    if (task == Task::predict) examples = {examples.inputs};
    checker.check(examples, inputs);
    if (!class_weight.empty() && !inputs.empty()) apply_class_weights(class_weight, examples);
  };
}

}  // namespace

BatchOptions pass_batches(const PassOptions& options) {
  BatchOptions own{.batch_size = options.batch_size, .steps_per_epoch = options.steps};
  if (options.view) {
    own.augmentation = options.view->augmentation;
    own.view = options.view->number;
  }
  for (const PassCallback& callback : options.callbacks) {
    if (!callback.before_step && !callback.on_step) continue;
    if (callback.interval < 1) fail("the interval of a callback must be at least 1, not {}", callback.interval);
    own.most_steps = std::min(own.most_steps, callback.interval);
  }
  return own;
}

BatchOptions training_batches(const FitOptions& options, std::optional<int64_t> batch_size) {
  int64_t most_steps = options.run ? options.run->checkpoint_every.value_or(INT64_MAX) : INT64_MAX;
  for (const Callback& callback : options.callbacks) {
    if (callback.on_step || callback.before_step) most_steps = std::min(most_steps, callback.interval);
  }
  return {batch_size, options.shuffle, options.class_weight, most_steps, options.steps_per_epoch, options.augmentation};
}

BatchOptions validation_batches(const FitOptions& options, std::optional<int64_t> batch_size) {
  BatchOptions own = pass_batches(options.validation_options);
  if (!own.batch_size && !options.validation.value().is_stream()) own.batch_size = batch_size;
  return own;
}

std::optional<int64_t> feed_batch_size(const TrainerConfig& trainer, Task task, const Dataset& data,
                                       const BatchOptions& options) {
  // A stream brings its own batches. A size per replica is meant for training, where the feed refuses it for a stream.
  return data.is_stream() && task != Task::train ? options.batch_size : trainer.batch_size(options.batch_size);
}

std::unique_ptr<Feed> open_feed(const TrainerConfig& trainer, Task task, const Dataset& data,
                                const BatchOptions& options, uint64_t staging_limit) {
  const bool is_paced = trainer.steps_per_execution() == automatic;
  const bool is_staged = staging_limit != UINT64_MAX && !trainer.traits().is_host && !data.is_stream();
  // Sorting texts saves padding, and no metric of a whole evaluation depends on the order.
  const auto sorted = task == Task::test && !options.steps_per_epoch ? sorted_by_length(data) : std::nullopt;
  return make_feed(
      sorted                           ? sorted->data
      : is_staged && !data.selection() ? dataset_of(*selection_of(data), data.name())
                                       : data,
      {feed_batch_size(trainer, task, data, options),
       options.shuffle ? std::optional(trainer.options().seed) : std::nullopt,
       std::min(most_steps_for(trainer.steps_per_execution()), options.most_steps), is_paced ? staging_bytes : SIZE_MAX,
       batch_preparation(trainer, task, options), options.steps_per_epoch,
       is_paced ? 0.2 : trainer.options().longest_execution_seconds.value_or(INFINITY), trainer.replicas(),
       staging_limit, !trainer.traits().is_host, trainer.traits().compiles_quickly});
}

int64_t blocks_on_device(const Chunk& chunk) {
  // A smaller upload takes no longer than a launch.
  constexpr uint64_t least_overlapped_bytes = uint64_t{1} << 20;
  return byte_size(chunk.source) < least_overlapped_bytes ? 2 : 3;
}

}  // namespace fulltilt
